"""Check every label against its file, before any training."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, Modality
from erf_tfd.datasets.files import find_source
from erf_tfd.datasets.labels import FORGED_STREAMS, Label
from erf_tfd.datasets.layouts import Split
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.media.header import decoded_seconds, read_header
from erf_tfd.media.isolation import call_in_subprocess
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import progress
from erf_tfd.training import processes
from erf_tfd.training.examples import Example, Examples

SLACK_SECONDS = 0.2
"""The data sets' own metadata differs from their files by a few frames."""
N_FAULTS_SHOWN = 10
LABELS_AT_ONCE = 1024


class Faults:
    """Gathers faulty clips, so that one message can name them."""

    def __init__(self, skip: bool) -> None:
        self.skip = skip

    def report(self, faults: Iterable[str], known_to_all: bool = True) -> None:
        if not (listed := list(faults)):
            return
        shown = listed[:N_FAULTS_SHOWN] + ["..."] * (len(listed) > N_FAULTS_SHOWN)
        count = "1 clip" if len(listed) == 1 else f"{len(listed)} clips"
        details = "".join(f"\n  {fault}" for fault in shown)
        if not self.skip:
            raise UsageError(f"{count} to mend, or to leave out with --skip-faulty:{details}")
        if processes.rank() == 0 or not known_to_all:
            print(f"Leaving out {count}:{details}", file=sys.stderr)


def describe_fault(label: Label, cause: object) -> str:
    return f"{label.place} ({label.file}): {cause}"


def check_labels(split: Split, finds_track: bool = False) -> tuple[Examples, list[str]]:
    """Return the clips whose labels fit their files, and what is wrong with each of the others.

    With `finds_track`, a trained model will choose the forged track of a label with no times.
    """
    faults: list[str] = []

    def sound_ones() -> Iterator[Example]:
        labels = split.labels(faults.append)
        while some := list(islice(labels, LABELS_AT_ONCE)):
            share = processes.own_share()
            check = partial(_check, split, finds_track)
            checked = map_in_threads(check, some[share], processes.n_loaders())
            numbered = list(zip(range(len(some))[share], checked, strict=True))
            for _, outcome in sorted(processes.gather(numbered), key=lambda pair: pair[0]):
                if isinstance(outcome, str):
                    faults.append(outcome)
                else:
                    yield outcome
            advance(len(some))

    with progress(f"Checking the {split.name} clips", None) as advance:
        return Examples(sound_ones()), faults


def _check(split: Split, finds_track: bool, label: Label) -> Example | str:
    try:
        source = find_source(split.locate(label.file), face=split.face)
    except UsageError as error:
        return describe_fault(label, error)
    if not source.stamp:
        return describe_fault(label, f"there is no {source.path}")
    try:
        header = call_in_subprocess(read_header, source)
        seconds = header.seconds
        if not seconds or source.sidecar or _outside(label, seconds):  # Headers lie.
            seconds = call_in_subprocess(decoded_seconds, source)
    except MediaError as error:
        return describe_fault(label, error)
    if cause := _unmatched(label, header.modalities) or _outside(label, seconds):
        return describe_fault(label, cause)
    is_found = finds_track and not label.segments("audio")
    if header.n_sound_tracks > 1 and label.is_forged("audio") is not False and not is_found:
        cause = "it has several sound tracks, and its label cannot say which is forged: keep one"
        return describe_fault(label, cause)
    if label.untimed and len(header.modalities) == 1:  # Then `any` can mean only that stream.
        label = label.model_copy(update={"untimed": header.modalities})
    n_frames = max(1, int(seconds * FRAME_RATE_HZ + 0.5))
    return Example(source, label, header.modalities, n_frames)


def _unmatched(label: Label, streams: tuple[Modality, ...]) -> str | None:
    if label.is_fake and not (label.untimed or any(map(label.segments, MODALITIES))):
        return "it is fake, but has no audio or visual segments"
    for modality in MODALITIES:
        if label.segments(modality) and modality not in streams:
            return f"it has {modality} segments, but no such stream"
        if modality in label.untimed and modality not in streams:
            return f"its {modality} stream is called forged, but it has no such stream"
        if modality in FORGED_STREAMS.get(label.modify_type, ()) and not label.segments(modality):
            return f"it is {label.modify_type}, but has no {modality} segments"
    return None


def _outside(label: Label, seconds: float) -> str | None:
    for start, end in label.audio_fake_segments + label.visual_fake_segments + label.fake_segments:
        if not 0 <= start < seconds or end > seconds + SLACK_SECONDS:
            return f"the segment [{start:g}, {end:g}] is outside the clip's {seconds:.2f} s"
    return None
