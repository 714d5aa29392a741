"""Find how long a Matroska or WebM file should be, from the sizes that its elements state."""

from typing import IO

SEGMENT, CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
BLOCK, BLOCK_GROUP = b"\xa3", b"\xa0"
HOLDING_MEDIA = (SEGMENT, CLUSTER, BLOCK, BLOCK_GROUP)


def count_stated_bytes(file: IO[bytes], n_bytes: int) -> int:
    """Return where the last element that holds media ends, which may be past the file's end.

    A live recording leaves its segment's size open, and often each cluster's. Those are entered.
    """
    position = n_stated = 0
    while position < n_bytes:
        file.seek(position)
        if not (name := _read_number(file)) or not (size := _read_number(file)):
            break  # Damage, which is the decoder's to judge.
        position += len(name) + len(size)
        all_ones = 2 ** (7 * len(size)) - 1
        if (n_within := int.from_bytes(size) & all_ones) != all_ones:
            position += n_within
        if name in HOLDING_MEDIA:
            n_stated = position
    return n_stated


def _read_number(file: IO[bytes]) -> bytes:
    """Read a number whose leading zero bits count its further bytes. Empty if it is malformed."""
    first = file.read(1) or b"\x80"  # Past the end, the shortest that could have been there.
    n_further = 8 - first[0].bit_length()
    return first + file.read(n_further).ljust(n_further, b"\0") if first[0] else b""
