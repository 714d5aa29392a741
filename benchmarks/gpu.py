"""Clips a second on a GPU, with random weights. It needs no Prefect and no network.

python benchmarks/gpu.py [--preset base|paper] [--seconds 5] [--workers N] [--files N]

It runs what a large run does, less the journal: worker processes decode, cache and aggregate, and
this process owns the GPU. Each worker takes a few clips before the clock starts. Shards begin for
so many seconds, and the clock stops when the last one ends. With no GPU, the CPU stands in for one.
"""

import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import forkserver, get_context
from multiprocessing.pool import Pool
from multiprocessing.synchronize import Barrier
from pathlib import Path

import psutil
import torch
import typer
from clips import MIXED_SECONDS, write_clips
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality
from erf_tfd.core.features import Features, VideoFeatures
from erf_tfd.detector import Detector, load_model
from erf_tfd.media.blocks import Block, join
from erf_tfd.media.isolation import decode_in_subprocess
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import Model, new_model, save_model
from erf_tfd.pipeline.gpu_sharing import share_models, use_shared_models
from erf_tfd.pipeline.sharding import N_FILES_AT_ONCE, plan_shards
from erf_tfd.pipeline.shared_extractor import SharedExtractor
from erf_tfd.pipeline.stages import run_pipeline
from erf_tfd.runtime.gpu_owner import OWNERS, GpuOwner
from erf_tfd.runtime.hardware import choose_device, count_cores
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.settings.schema import load_preset

Work = Callable[["Worker", list[Source], Stopwatch], None]
N_LENGTHS = len(MIXED_SECONDS)


class Worker:
    """A worker process's model and cache."""

    own: "Worker"

    def __init__(self, folder: Path, address: str, n_files: int, ready: Barrier) -> None:
        torch.set_num_threads(1)
        N_FILES_AT_ONCE["cuda"] = self.n_files = n_files
        self.detector, self.ready = load_model(folder / "model", device="cpu"), ready
        use_shared_models(self.detector.models, address)
        self.extractor = SharedExtractor(self.detector.models, UPath(folder / "cache"))
        Worker.own = self


def random_model(preset: str, folder: Path) -> Model:
    settings = load_preset(preset)
    if hasattr(getattr(settings.audio, "backbone", None), "repository"):
        from transformers import Wav2Vec2Config, Wav2Vec2Model

        config = Wav2Vec2Config(num_hidden_layers=settings.audio.backbone.n_layers)
        Wav2Vec2Model(config).save_pretrained(folder / "speech")
        settings = settings.changed({"audio": {"backbone": {"repository": str(folder / "speech")}}})
    save_model(model := new_model(settings), UPath(folder))
    return model


def write_distinct_clips(folder: Path, n_clips: int) -> list[Source]:
    """End each clip with an MP4 box of its own, so that none is found in the cache."""
    paths = write_clips(folder, n_clips)
    for number, path in enumerate(paths):
        with path.open("ab") as file:
            file.write(b"\0\0\0\x0cfree" + number.to_bytes(4))
    return [Source(UPath(path)).stamped() for path in paths]


def files_to_segments(worker: Worker, shard: list[Source], stopwatch: Stopwatch) -> None:
    extractions, _ = run_pipeline(worker.detector.models, worker.extractor, shard, stopwatch)
    assert all(extraction.fresh for extraction in extractions), [x.error for x in extractions]


def model_alone(worker: Worker, shard: list[Source], stopwatch: Stopwatch) -> None:
    """From decoded clips to segments."""

    def encode(blocks: dict[Modality, Block]) -> VideoFeatures:
        video = {}
        for modality, block in blocks.items():
            encoder = worker.detector.model.encoders[modality]
            values = join(encoder.transform([block], stopwatch)).values.reshape(-1, encoder.width)
            video[modality] = Features(values, block.present, len(block) / FRAME_RATE_HZ)
        return video

    paths = (s.path.with_stem(f"{int(s.path.stem) % N_LENGTHS:05}") for s in shard)
    clips = [decoded(worker.detector, path) for path in paths]
    worker.detector.score_features([*map_in_threads(encode, clips, worker.n_files)], stopwatch)


@cache
def decoded(detector: Detector, path: UPath) -> dict[Modality, Block]:
    encoders = detector.model.encoders.items()
    return {m: join(decode_in_subprocess(encoder.open(Source(path)))) for m, encoder in encoders}


def decoding_alone(worker: Worker, shard: list[Source], stopwatch: Stopwatch) -> None:
    def decode(source: Source) -> None:
        for encoder in worker.detector.model.encoders.values():
            for _ in decode_in_subprocess(stream := encoder.open(source)):
                pass
            stopwatch.seconds["decoding"] += stream.cost_seconds

    [*map_in_threads(decode, shard, worker.n_files)]


def warm_up(work: Work, shard: list[Source]) -> None:
    try:
        work(Worker.own, shard, Stopwatch())
    finally:
        Worker.own.ready.wait(120)  # So that no worker takes two of these.


def run_shard(work: Work, deadline: float, shard: list[Source]) -> Counter[str]:
    if time.time() > deadline:
        return Counter()
    start, stopwatch = time.process_time(), Stopwatch()
    work(Worker.own, shard, stopwatch)
    return Counter(stopwatch.seconds, clips=len(shard), workers=time.process_time() - start)


@contextmanager
def gpu_use(device: torch.device) -> Iterator[list[int]]:
    """Sample the percentage of the time in which the GPU computes."""
    samples: list[int] = []
    query = "nvidia-smi -i 0 --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 250"
    command = query.split() if device.type == "cuda" else ["true"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watching:
        try:
            yield samples
        finally:
            watching.terminate()
        samples += [int(x) for x in watching.communicate()[0].split() if x.isdigit()]


def measure(
    work: Work, pool: Pool, shards: list[list[Source]], seconds: float, device: torch.device
) -> None:
    owner = OWNERS[device.type]
    owner.seconds.clear()
    owner.batch_sizes.clear()
    with gpu_use(device) as samples:
        psutil.cpu_percent()
        start, own_start = time.time(), time.process_time()
        totals = sum(
            pool.imap_unordered(partial(run_shard, work, start + seconds), shards), Counter()
        )
        elapsed, cores = time.time() - start, psutil.cpu_percent()
    n_clips, gpu = totals.pop("clips"), sum(samples) / max(1, len(samples))
    processor = {"decoders": totals.pop("decoding", 0), "workers": totals.pop("workers")}
    processor["this process"] = time.process_time() - own_start

    def listed(by_name: dict[str, float]) -> str:
        return ", ".join(f"{name} {1000 * own / n_clips:.1f}" for name, own in by_name.items())

    print(f"{work.__name__.replace('_', ' ')}: {n_clips / elapsed:.1f} clips a second", end="")
    print(f" ({n_clips} in {elapsed:.1f} s)")
    busy = 100 * sum(owner.seconds.values()) / elapsed
    print(f"  busy: the cores {cores:.0f}%, the GPU's owner {busy:.0f}%, the GPU {gpu:.0f}%")
    print(f"  processor ms a clip: {listed(processor)}")
    if owner.seconds:
        print(f"  a worker thread's ms a clip, with waiting: {listed(totals)}")
        print(f"  the owner's ms a clip, with waiting for the GPU: {listed(owner.seconds)}")
    for name, sizes in owner.batch_sizes.items():
        mean, each = sum(sizes.elements()) / sizes.total(), owner.seconds[name] / sizes.total()
        print(f"  batches of {name}: {mean:.1f} clips, at most {max(sizes)}, {1000 * each:.1f} ms")


def main(
    preset: str = "base",
    seconds: float = 5,
    clips: int = 2048,
    workers: int = count_cores(),
    files: int = N_FILES_AT_ONCE["cuda"],
) -> None:
    device, started = choose_device("auto"), psutil.Process().create_time()
    OWNERS.setdefault(device.type, GpuOwner())
    name = torch.cuda.get_device_name() if device.type == "cuda" else "no GPU"
    print(f"{preset}: {name}, {count_cores()} cores, {workers} workers of {files} files")
    os.environ["OMP_NUM_THREADS"] = "1"
    context = get_context("forkserver")
    context.set_forkserver_preload(["erf_tfd.detector"])
    forkserver.ensure_running()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as helper:
        folder, n_warming = Path(scratch), workers * N_LENGTHS
        writing = helper.submit(write_distinct_clips, folder / "clips", n_warming + clips)
        model = random_model(preset, folder / "model")
        torch.set_num_threads(1)
        with (
            share_models([model]) as address,
            context.Pool(
                workers, Worker, (folder, address, files, context.Barrier(workers))
            ) as pool,
        ):
            model.to(device)
            sources = writing.result()
            Detector(model).score(sources[0].path)  # It loads the kernels as the workers start.
            print(f"  {time.time() - started:.0f} s since the start", flush=True)
            first = [sources[start:][:N_LENGTHS] for start in range(0, n_warming, N_LENGTHS)]
            shards = plan_shards(sources[n_warming:], lambda source: source, "cuda")
            for work, share in ((files_to_segments, 1), (model_alone, 0.4), (decoding_alone, 0.1)):
                pool.map(partial(warm_up, work), first, chunksize=1)
                measure(work, pool, shards, share * seconds, device)
                print(f"  {time.time() - started:.0f} s since the start", flush=True)
    if device.type == "cuda":
        print(f"the GPU's memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB at most")


if __name__ == "__main__":
    typer.run(main)
