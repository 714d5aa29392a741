"""Find the digests of files that may need no scoring, from the memo or by reading them."""

from collections.abc import Container, Sequence
from contextlib import closing, suppress
from threading import Event

from joblib import cpu_count
from upath import UPath

from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.media.digests import with_digests
from erf_tfd.media.downloads import local_copies
from erf_tfd.media.revisions import with_revisions
from erf_tfd.media.source import Source
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import with_progress

BATCH_FILES = 256


def find_digests(
    sources: Sequence[Source], memo: Memo | None = None, of_version_1: Container[UPath] = ()
) -> list[Source]:
    """Add each source's digests, and its revisions if it is `of_version_1` and can be read."""
    stop, size = Event(), min(BATCH_FILES, len(sources) // cpu_count() + 1)

    def lacks_revisions(source: Source) -> bool:
        return source.revised is None and source.path in of_version_1

    def is_needed(source: Source) -> bool:
        return not source.digest or lacks_revisions(source)

    def digest_batch(start: int) -> list[Source]:
        batch = [memo.recall(s) if memo else s for s in sources[start : start + size]]
        with closing(local_copies([*batch], is_needed, stop)) as copies:
            for index, copy in enumerate(copies):
                with suppress(MediaError):
                    if isinstance(copy, Source) and not copy.digest:
                        batch[index] = with_digests(batch[index], copy, stop)
                    if isinstance(copy, Source) and lacks_revisions(batch[index]):
                        batch[index] = with_revisions(batch[index], copy, stop)
        if memo:
            memo.note(batch)
        return batch

    starts = range(0, len(sources), size)
    with closing(map_in_threads(digest_batch, starts, cpu_count(), stop)) as batches:
        found = (source for batch in batches for source in batch)
        return list(with_progress(found, "Recognising files", len(sources), quiet_if_brief=True))
