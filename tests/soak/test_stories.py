"""The first few stories of `make soak`."""

import pytest

from tests.soak.story import tell


@pytest.mark.parametrize("seed", range(8))
def test_whatever_write_fails_the_next_clean_run_puts_all_right(seed):
    struck = tell(seed)
    assert any(medium == "catalogue" for medium, _ in struck)
