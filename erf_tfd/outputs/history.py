"""Match the journal's entries to a run's videos: which are unchanged, moved or removed."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from upath import UPath

from erf_tfd.datasets.listing import Video
from erf_tfd.feature_cache.keys import scoring_key, version_1_result_key
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.feature_cache.recognition import find_digests
from erf_tfd.media.source import Source
from erf_tfd.outputs.journal import Journal, JournalEntry
from erf_tfd.outputs.tables import Outcome
from erf_tfd.storage.inventory import Inventory
from erf_tfd.storage.paths import STORAGE_ERRORS, locate, printable


class History:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._entries = journal, journal.read()
        self._latest = {entry.path: entry for entry in self._entries}

    def recall(
        self, videos: Sequence[Video], cache: UPath | None = None, keeps_removed: bool = True
    ) -> list[Outcome | Video]:
        """Give each video's outcome under this model, or the video if it has none.

        A file is read only if its stamp is new and its size is that of a known one.
        """
        by_key = {entry.origin.key: entry for entry in self._entries}
        model_id = self._journal.model_id
        sizes = {e.origin.n_bytes for e in self._entries if e.origin.model_id == model_id}
        found: list[Outcome | Video] = [*videos]
        doubted: dict[int, JournalEntry | None] = {}
        for index, video in enumerate(videos):
            source = video.source
            last = None if source.stamp else self._latest.get(printable(source.path))
            if last and not last.error and keeps_removed:  # A list names it, but it is not there.
                found[index] = last.as_removed(video)
            elif entry := by_key.get(self._journal.key(source)):
                found[index] = entry.outcome(video)
            elif source.stamp and by_key:
                old = by_key.get(version_1_result_key(source, model_id))
                if old or source.stamp.n_bytes in sizes:
                    doubted[index] = old
        if not doubted:
            return found

        memo = Memo(cache) if cache else None
        judged = {videos[i].source.path for i, old in doubted.items() if old and not old.error}
        sources = find_digests([videos[index].source for index in doubted], memo, judged)
        listed = {printable(video.source.path) for video in videos}
        twins = {(e.origin.scorer, e.content): e for e in self._entries if not e.error}
        # A file that moved along with its copies keeps its own date, by its name.
        namesakes = {(e.origin.scorer, e.content, e.name): e for e in self._entries if not e.error}
        arrivals = {(s.content, videos[i].name) for i, s in zip(doubted, sources, strict=True)}
        moved = set()
        for (index, old), source in zip(doubted.items(), sources, strict=True):
            found[index] = video = replace(videos[index], source=source)
            wanted = scoring_key(source, model_id), source.content
            last = self._latest.get(printable(source.path))
            if old and (old.error or source.revised == ()):
                found[index] = old.outcome(video)
            elif source.digest and last and (last.origin.scorer, last.content) == wanted:
                found[index] = last.outcome(video)
            elif source.digest and (
                twin := namesakes.get((*wanted, video.name), twins.get(wanted))
            ):
                # An entry moves to one file, its namesake if there is one. The rest are copies.
                is_heir = twin.name == video.name or (twin.content, twin.name) not in arrivals
                is_free = twin.path not in listed and twin.path not in moved
                is_heir &= twin.may_have_moved_to(printable(source.path))
                if has_moved := is_heir and is_free:
                    moved.add(twin.path)
                outcome = replace(twin.outcome(video), is_new=twin.is_new or bool(last))
                found[index] = outcome if has_moved else outcome.as_copy()
        return found

    def unlisted(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """The earlier outcomes of videos that are not among these, under any name."""
        sources = {printable(o.video.source.path): o.video.source for o in outcomes}
        sidecars = {printable(source.sidecar) for source in sources.values() if source.sidecar}
        absent = {path: self._latest[path] for path in self._latest.keys() - sources - sidecars}
        if not absent:
            return []
        reported = {(entry.path, entry.content) for entry in self._entries if not entry.is_new}
        arrivals: dict[object, list[str]] = defaultdict(list)
        for path, source in sources.items():
            if source.digest and (path, source.content) not in reported:
                arrivals[source.content].append(path)
        kept, names, inventory = [], {outcome.video.name for outcome in outcomes}, Inventory([])
        for path in sorted(filter(None, absent)):
            entry, place = absent[path], locate(path)
            heir = next(filter(entry.may_have_moved_to, arrivals[entry.content]), None)
            if heir and _is_gone(place, inventory):
                arrivals[entry.content].remove(heir)
                continue
            names.add(name := path if entry.name in names else entry.name)
            kept.append(entry.as_removed(Video(Source(place), name, name, None)))
        return kept

    def close(self, outcomes: Sequence[Outcome]) -> None:
        """Make these the journal's only entries, unless they are already."""
        before = {(e.origin.key, e.name, e.is_removed) for e in self._entries}
        now = {
            (o.removed.key, o.video.name, True)
            if o.removed
            else (self._journal.key(o.video.source), o.video.name, False)
            for o in outcomes
        }
        if before != now or self._journal.parts():
            self._journal.close(outcomes)


def _is_gone(path: UPath, inventory: Inventory) -> bool:
    with suppress(*STORAGE_ERRORS):
        return inventory.stamp(path) is None
    return False
