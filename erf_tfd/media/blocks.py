"""Decoded streams as runs of 40 ms frames, and overlapping windows over them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.core.limits import check_seconds
from erf_tfd.core.tracks import Track
from erf_tfd.errors import ErfTfdError, decode_error


@dataclass(frozen=True)
class Block:
    values: np.ndarray
    """Pictures [frames, size, size, 3] as bytes, or samples [frames, 640] as floats."""
    present: np.ndarray
    """[frames]: false where there is no evidence, as before a late stream or with no face."""

    def __len__(self) -> int:
        return len(self.present)

    def __getitem__(self, frames: slice) -> "Block":
        return Block(self.values[frames], self.present[frames])


class Stream(ABC):
    """One modality of one file, as blocks from time zero. An absent stream has no blocks."""

    def __init__(self) -> None:
        # These are known only once the stream has been read: headers lie.
        self.end_seconds = 0.0
        self.damaged = False
        self.cost_seconds = 0.0
        self.track = Track()
        self.others: list[Track] = []
        """The further tracks that it has found, each to be read by a stream of its own."""
        self.notes: list[str] = []
        self.is_revised = False
        """Whether release 0.1.0 gave other blocks."""

    def __iter__(self) -> Iterator[Block]:
        try:
            n_frames = 0
            for block in self._blocks():
                check_seconds((n_frames := n_frames + len(block)) / FRAME_RATE_HZ)
                yield block
        except ErfTfdError:
            raise
        except Exception as error:  # However strange a file is, it must not end a run.
            raise decode_error(error) from error

    @abstractmethod
    def _blocks(self) -> Iterator[Block]: ...


def join(blocks: Iterable[Block]) -> Block:
    blocks = list(blocks)
    if not blocks:
        return Block(np.empty(0), np.empty(0, bool))
    return Block(
        np.concatenate([block.values for block in blocks]),
        np.concatenate([block.present for block in blocks]),
    )


def windows(blocks: Iterable[Block], n_core: int, n_context: int) -> Iterator[tuple[Block, slice]]:
    """Yield overlapping windows, each with the frames that it owns. Every frame has one owner."""
    waiting: list[Block] = []
    n_waiting = n_before = 0
    for block in blocks:
        waiting.append(block)
        n_waiting += len(block)
        while n_waiting > n_before + n_core + n_context:
            held, core_end = join(waiting), n_before + n_core
            yield held[: core_end + n_context], slice(n_before, core_end)
            n_before = min(n_context, core_end)
            waiting = [held[core_end - n_before :]]
            n_waiting = len(waiting[0])
    if n_waiting > n_before:
        yield join(waiting), slice(n_before, n_waiting)
