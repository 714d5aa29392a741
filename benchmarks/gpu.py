"""Clips a second on a GPU, with random weights. It needs no Prefect and no network.

python benchmarks/gpu.py [--preset base|paper] [--clips 1024] [--workers N]

The workers are processes, as those of a large run are. Each has taken a few clips before the clock
starts.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from multiprocessing import get_context
from multiprocessing.synchronize import Barrier
from pathlib import Path

import torch
import typer
from clips import MIXED_SECONDS, write_clips
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality
from erf_tfd.core.features import Features
from erf_tfd.detector import Detector, load_model
from erf_tfd.media.blocks import Block, join
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import new_model, save_model
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.sharding import count_workers, plan_shards
from erf_tfd.runtime.hardware import choose_device, count_cores
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.settings.schema import load_preset

Work = Callable[[Detector, list[Source], Stopwatch], None]
N_LENGTHS = len(MIXED_SECONDS)

detector_in = cache(load_model)


def save_random_model(preset: str, folder: Path) -> None:
    settings = load_preset(preset)
    if settings.audio.kind.startswith("speech"):
        from transformers import Wav2Vec2Config, Wav2Vec2Model

        config = Wav2Vec2Config(num_hidden_layers=settings.audio.backbone.n_layers)
        Wav2Vec2Model(config).save_pretrained(folder / "speech")
        settings = settings.changed({"audio": {"backbone": {"repository": str(folder / "speech")}}})
    save_model(new_model(settings), UPath(folder))


def decoding_alone(detector: Detector, shard: list[Source], stopwatch: Stopwatch) -> None:
    for source in shard:
        for encoder in detector.model.encoders.values():
            for _ in encoder.open(source):
                pass


def files_to_segments(detector: Detector, shard: list[Source], stopwatch: Stopwatch) -> None:
    extractions = Extractor(detector.model.encoders.values()).extract(shard, stopwatch)
    detector.score_features([extraction.features for extraction in extractions], stopwatch)


def model_alone(detector: Detector, shard: list[Source], stopwatch: Stopwatch) -> None:
    """From decoded clips to segments."""
    videos = []
    for source in shard:
        same = source.path.with_stem(f"{int(source.path.stem) % N_LENGTHS:05}")
        videos.append({})
        for modality, block in decoded(detector, same).items():
            encoder = detector.model.encoders[modality]
            values = join(encoder.transform([block], stopwatch)).values.reshape(-1, encoder.width)
            videos[-1][modality] = Features(values, block.present, len(block) / FRAME_RATE_HZ)
    detector.score_features(videos, stopwatch)


@cache
def decoded(detector: Detector, path: UPath) -> dict[Modality, Block]:
    return {m: join(encoder.open(Source(path))) for m, encoder in detector.model.encoders.items()}


def run_shard(work: Work, model: Path, shard: list[Source]) -> dict[str, float]:
    work(detector_in(model), shard, stopwatch := Stopwatch())
    return stopwatch.seconds


def warm_up(work: Work, model: Path, sources: list[Source], ready: Barrier) -> None:
    torch.set_num_threads(1)
    run_shard(work, model, sources[: 4 * N_LENGTHS])
    ready.wait()


def measure(work: Work, model: Path, sources: list[Source], n_workers: int) -> str:
    context = get_context("forkserver")
    context.set_forkserver_preload(["erf_tfd.detector", "transformers.modeling_utils"])
    ready, seconds = context.Barrier(n_workers + 1), Counter[str]()
    with context.Pool(n_workers, warm_up, (work, model, sources, ready)) as pool:
        shards = plan_shards(sources, lambda source: source)
        ready.wait(120)
        start = time.perf_counter()
        for own in pool.imap_unordered(partial(run_shard, work, model), shards):
            seconds.update(own)
        rate = len(sources) / (time.perf_counter() - start)
    stages = ", ".join(f"{k} {1000 * total / len(sources):.0f}" for k, total in seconds.items())
    return f"{work.__name__.replace('_', ' '):<20}{rate:>14.1f}   {stages}"


def main(preset: str = "base", clips: int = 1024, workers: int | None = None) -> None:
    device = choose_device("auto")
    workers = workers or count_workers(device)
    name = torch.cuda.get_device_name() if device.type == "cuda" else "no GPU"
    print(f"{preset}: {name}, {count_cores()} cores, {workers} workers")
    with tempfile.TemporaryDirectory() as scratch:
        save_random_model(preset, model := Path(scratch, "model"))
        sources = [Source(UPath(path)) for path in write_clips(Path(scratch, "clips"), clips)]
        print(f"{'':<20}{'clips a second':>14}   a thread's milliseconds a clip")
        print(measure(decoding_alone, model, sources, count_cores()), flush=True)
        for work in (files_to_segments, model_alone):
            print(measure(work, model, sources, workers), flush=True)


if __name__ == "__main__":
    typer.run(main)
