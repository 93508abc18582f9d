"""The first few stories of `make soak`."""

import pytest

from tests.soak.every_write import die_at_every_write
from tests.soak.story import tell


@pytest.mark.parametrize("seed", range(8))
def test_whatever_write_fails_the_next_clean_run_puts_all_right(seed):
    struck = tell(seed)
    assert any(medium == "catalogue" for medium, _ in struck)


def test_volume_pipelines_and_their_causes_converge_too():
    assert die_at_every_write(stride=7) > 10
