"""A list of texts or flags as one `bytes`, from which Arrow makes an array with no Python object for each."""

from collections.abc import Sequence

FLAGS = (False, True, None)
"""By their bytes in `flag_bytes`."""
GAP = b"\xff"


def joined(texts: Sequence[str]) -> bytes:
    """As UTF-8, parted by a byte that UTF-8 never holds."""
    whole = "\0".join(texts).encode()
    return whole.replace(b"\0", GAP) if whole.count(0) < len(texts) else GAP.join(map(str.encode, texts))


def parted(texts: bytes) -> list[str]:
    return [*map(bytes.decode, texts.split(GAP))]


def flag_bytes(flags: Sequence[bool | None]) -> bytes:
    try:
        return bytes(flags)  # type: ignore[arg-type]
    except TypeError:
        return bytes(map(FLAGS.index, flags))
