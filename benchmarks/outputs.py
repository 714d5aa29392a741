"""The report and `evaluate` at the size of a whole test set, on made-up results.

python benchmarks/outputs.py report [--videos 100000]
python benchmarks/outputs.py evaluate [--videos 111150]
python benchmarks/outputs.py nightly [--videos 100000]
"""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import typer
from commands import measure
from playwright.sync_api import sync_playwright
from scipy.special import expit
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES
from erf_tfd.datasets.labels import DDL_AV_GENUINE, Label
from erf_tfd.datasets.listing import Video
from erf_tfd.evaluation.comparison import find_differences
from erf_tfd.evaluation.metrics import Matched
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.source import Source
from erf_tfd.outputs.folder import REPORT_FILE
from erf_tfd.outputs.submission import Prediction
from erf_tfd.outputs.summary import Counts, RunRecord
from erf_tfd.outputs.tables import (
    Outcome,
    as_csv,
    as_jsonl,
    find_duplicates,
    most_suspicious,
    results_table,
    segments_table,
)
from erf_tfd.pipeline.sharding import plan_shards
from erf_tfd.pipeline.writing import write_run
from erf_tfd.report.page import render
from erf_tfd.report.previews import add_previews
from erf_tfd.report.thumbnails import MOST_VIDEOS, add_thumbnails
from erf_tfd.report.timeline import downsample_scores
from erf_tfd.result import FrameScores, Result, Segment
from erf_tfd.sample import make_streams
from erf_tfd.segments.ensemble import combine_results
from erf_tfd.storage.paths import Stamp
from erf_tfd.tasks.copies import find_copies
from erf_tfd.tasks.media_progress import MediaProgress

SECONDS, N_PROPOSALS, SHARE_FAKE = 7.0, 100, 0.75
N_MARKED = 50
RUN = RunRecord(
    model_id="made-up",
    model="shipped",
    shipped_weights=True,
    threshold=0.5,
    inputs=["made-up"],
)
app = typer.Typer()


@contextmanager
def timed(title: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{title}: {time.perf_counter() - started:.2f} s", flush=True)


def make_up(folder: Path, n_videos: int) -> Iterator[tuple[Outcome, dict]]:
    """Each video's outcome and its label. Noise keeps them from compressing too well."""
    rng, times = np.random.default_rng(0), np.arange(SECONDS * FRAME_RATE_HZ) / FRAME_RATE_HZ
    for _ in range(n_videos):
        is_fake = rng.random() < SHARE_FAKE
        kind = "fake_audio_fake_visual" if is_fake else DDL_AV_GENUINE
        name, probability = f"{kind}/{rng.bytes(16).hex()}.mp4", expit(rng.normal(4 * is_fake - 2))
        starts = rng.uniform(0, SECONDS - 1, N_PROPOSALS)
        spans = np.column_stack([starts, starts + rng.uniform(0.2, 1, N_PROPOSALS)])
        proposals = np.column_stack([np.sort(rng.random(N_PROPOSALS))[::-1], spans])
        inside = (spans[:2, :1] < times) & (times < spans[:2, 1:])
        audio, visual = expit(rng.normal(6 * inside - 3))
        best = zip(MODALITIES, proposals[:2].tolist(), strict=True)
        segments = tuple(Segment(m, start, end, score) for m, (score, start, end) in best)
        result = Result(
            "fake" if probability > 0.5 else "real",
            *(float(probability * share) for share in (1, 1, rng.random(), 0)),
            SECONDS,
            segments * bool(probability > 0.5),
            proposals=proposals,
            candidates=segments * bool(probability <= 0.5),
        )
        source = Source(UPath(folder / name), digest=hashlib.sha256(name.encode()).hexdigest())
        video = Video(source, name, name, "ddl-av")
        timeline = downsample_scores(FrameScores(audio, visual, audio))
        truth = (spans[:2] + rng.uniform(0, 0.05, (2, 2))).round(3).tolist()
        label = {"file": name, "modify_type": kind}
        for modality, span in zip(MODALITIES, truth, strict=True):
            label[f"{modality}_fake_segments"] = [span] * is_fake
        yield Outcome(video, result, None, True, datetime.now(UTC), timeline=timeline), label


@app.command()
def report(videos: int = 100_000) -> None:
    """The likeliest fakes' file is the sample, so thumbnails and clips are really made."""
    with tempfile.TemporaryDirectory() as scratch:
        (clip := UPath(scratch, "clip.mp4")).write_bytes(encode_mp4(*make_streams({})))
        outcomes = [outcome for outcome, _ in make_up(Path(scratch), videos)]
        playable = set(map(id, most_suspicious(outcomes, MOST_VIDEOS)))
        outcomes = [
            replace(o, video=replace(o.video, source=replace(o.video.source, path=clip)))
            if id(o) in playable
            else o
            for o in outcomes
        ]
        print(f"{videos} videos, {sum(o.result.verdict == 'fake' for o in outcomes)} flagged")
        with timed("thumbnails, on one core"):
            outcomes = add_thumbnails(outcomes, workers=1)
        with timed("preview clips, on one core"):
            outcomes = add_previews(outcomes, workers=1)
        run = replace(RUN, counts=Counts.of(outcomes))
        with timed("writing"):
            content = render(UPath(scratch), outcomes, run, (o.video.name for o in outcomes), {})
            (path := Path(scratch, REPORT_FILE)).write_bytes(content)
        print(f"size: {len(content) / 1e6:.1f} MB")
        browse(path, outcomes[-1].video.name)


def browse(path: Path, name: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with timed("opening, until the first timeline shows"):
            page.goto(path.as_uri())
            page.locator(".timeline").wait_for()
        with timed("sorting by name"):
            page.locator("th.name button").click()
        with timed("finding one video"):
            page.locator("#search").fill(name)
            page.locator("#detail h2", has_text=Path(name).name).wait_for()
        page.locator("#search").fill("")
        page.locator("#search").press("Enter")
        with timed(f"marking {N_MARKED} videos by keyboard"):
            for key in "fj" * N_MARKED:
                page.keyboard.press(key)
            page.locator("#marks", has_text=f"{N_MARKED} forged").wait_for()
        with timed("downloading their labels"), page.expect_download():
            page.locator("#download").click()
        with timed("filtering to the unmarked"):
            page.locator("#only [value=Unmarked]").click()


@app.command()
def evaluate(videos: int = 111_150) -> None:
    """The whole command on a run's folder, with the labels in one file and in DDL-AV's layout."""
    with tempfile.TemporaryDirectory() as scratch:
        root, out, listed = (Path(scratch, name) for name in ("set", "out", "labels.json"))
        outcomes, labels = zip(*make_up(root / "val_data", videos), strict=True)
        write_run(UPath(out), outcomes, RUN, "ddl-av", "prediction.txt")
        del outcomes
        listed.write_text(json.dumps(labels))
        for label in labels:
            files = {root / "val_data" / label["file"]: ""}
            if label["modify_type"] != DDL_AV_GENUINE:
                files[root / "val_metadata_workshop" / f"{label['file']}.json"] = json.dumps(label)
            for path, text in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        for title, place in {"one label file": listed, "a label file a video": root}.items():
            seconds, gigabytes = measure("evaluate", out, "--labels", place)
            print(f"{videos} x {N_PROPOSALS}, {title}: {seconds:.0f} s, {gigabytes:.2f} GB")


@app.command()
def nightly(videos: int = 100_000) -> None:
    """Time the work on each video's record, in seconds of one core. Every tenth video is a copy."""
    outcomes, labels = [], []
    for index, (outcome, label) in enumerate(make_up(Path("/made-up"), videos)):
        content = index - (index % 10 == 9)
        stamp = Stamp(10**5 + content, "", "")
        source = replace(outcome.video.source, stamp=stamp, digest=f"{content:064x}")
        outcomes.append(replace(outcome, video=replace(outcome.video, source=source)))
        labels.append(Label(**label))
    results = results_table(outcomes, RUN.model_id)
    shards = plan_shards([outcome.video.source for outcome in outcomes], lambda source: source)
    media = MediaProgress(shards, {}, MODALITIES)
    predictions = [Prediction.of(outcome.result, "ddl-av") for outcome in outcomes]
    runs = [
        Matched(own, labels, PROTOCOLS["ddl-av"], 0.5) for own in (predictions, predictions[::-1])
    ]
    flat = FrameScores(*np.zeros((3, round(SECONDS * FRAME_RATE_HZ))))
    some = (outcome.result for outcome in outcomes[:101])
    pairs = [*pairwise(replace(r, frame_scores=flat, merged_proposals=r.proposals) for r in some)]
    steps: dict[str, Callable[[], object]] = {
        "finding copies, with their digests known": lambda: find_copies(
            [o.video for o in outcomes], None
        ),
        "duplicate_of": lambda: find_duplicates(outcomes),
        "segments.csv": lambda: as_csv(segments_table(outcomes)),
        "results.jsonl": lambda: as_jsonl(results, outcomes),
        "one update of the progress": lambda: media.status(1),
        "the intervals between two runs": lambda: find_differences(*runs),
        f"combining two models, {len(pairs)} videos": lambda: [
            combine_results(p, [0.5, 0.5]) for p in pairs
        ],
    }
    for title, step in steps.items():
        started = time.process_time()
        step()
        print(f"{videos} videos, {title}: {time.process_time() - started:.3f} s", flush=True)


if __name__ == "__main__":
    app()
