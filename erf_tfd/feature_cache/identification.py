"""Find the digests of files that need not be decoded, from the memo or by reading them."""

from collections.abc import Sequence
from contextlib import closing, suppress
from threading import Event

from joblib import cpu_count

from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.media.digests import with_digests
from erf_tfd.media.downloads import local_copies
from erf_tfd.media.source import Source
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import track

BATCH_FILES = 256


def identify(sources: Sequence[Source], memo: Memo | None = None) -> list[Source]:
    """Add each source's digests. One that cannot be read stays without."""
    stop = Event()

    def identify_batch(start: int) -> list[Source]:
        batch = [memo.recall(s) if memo else s for s in sources[start : start + BATCH_FILES]]
        with closing(local_copies([*batch], lambda source: not source.digest, stop)) as copies:
            for index, copy in enumerate(copies):
                if isinstance(copy, Source) and not copy.digest:
                    with suppress(MediaError):
                        batch[index] = with_digests(batch[index], copy, stop)
        if memo:
            memo.note(batch)
        return batch

    starts = range(0, len(sources), BATCH_FILES)
    with closing(map_in_threads(identify_batch, starts, cpu_count(), stop)) as batches:
        found = (source for batch in batches for source in batch)
        return list(track(found, "Recognising files", len(sources), quiet_if_brief=True))
