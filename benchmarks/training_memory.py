"""Training's peak memory on 2,000 clips and on 200,000, from the labels to the fiftieth step.

python benchmarks/training_memory.py [--clips 200000]

The clips are links to one short file, in AV-Deepfake1M's layout, and the cache is filled with
copies of its features.
"""

import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import typer
from upath import UPath

from erf_tfd.feature_cache.parquet import CacheEntry, RowHeader
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import SHIPPED_MODEL
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.sharding import SHARD_VIDEOS
from erf_tfd.sample import make_streams, speech
from erf_tfd.training import start, trainer
from erf_tfd.training.optimiser import Optimiser
from erf_tfd.training.splits import read_dataset

N_STEPS = 50


class Enough(Exception):
    pass


def write_dataset(root: Path, n_clips: int) -> None:
    (clip := root / "clip.mp4").write_bytes(encode_mp4(*make_streams({}, speech()[32_000:37_120])))
    encoders = start.from_folder(SHIPPED_MODEL, None).encoders
    features = {m: encoder.extract(Source(UPath(clip))) for m, encoder in encoders.items()}
    extractor = Extractor(encoders.values(), UPath(root / "cache"))
    for split, size in (("train", n_clips), ("val", SHARD_VIDEOS)):
        files = [f"{number // SHARD_VIDEOS}/{number:032}.mp4" for number in range(size)]
        label = {"modify_type": "both_modified", "fake_segments": [[0.08, 0.24]]}
        records = json.dumps([{"file": file, **label} for file in files])
        (root / f"{split}_metadata.json").write_text(records)
        for first in range(0, size, SHARD_VIDEOS):
            paths = [root / split / file for file in files[first : first + SHARD_VIDEOS]]
            paths[0].parent.mkdir(parents=True)
            for path in paths:
                path.symlink_to(clip)
            # Made-up digests, since the links' true one would give them all a single entry.
            sources = [
                Source(UPath(path), face="whole", digest=split + path.stem).stamped()
                for path in paths
            ]
            extractor.memo.note(sources)
            for modality, cache in extractor.caches.items():
                headings = (RowHeader(cache.key(s), str(s.path), s.stamp) for s in sources)
                cache.put([CacheEntry(heading, features[modality]) for heading in headings])


def train(root: Path) -> str:
    def step_until_enough(optimiser: Optimiser, loss: object, step: int) -> None:
        if step == N_STEPS:
            raise Enough
        take_step(optimiser, loss, step)

    started, take_step = time.perf_counter(), Optimiser.step
    model = start.from_folder(SHIPPED_MODEL, None)
    dataset = read_dataset(UPath(root), model.settings.training)
    with patch.object(Optimiser, "step", step_until_enough), suppress(Enough):
        trainer.train(model, dataset, UPath(root / "model"), UPath(root / "cache"))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{megabytes:.0f} MB, {time.perf_counter() - started:.0f} s"


def main(clips: int = 200_000) -> None:
    for n_clips in (2000, clips):
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
        ):
            pool.submit(write_dataset, Path(scratch), n_clips).result()
            print(f"{n_clips} clips: {pool.submit(train, Path(scratch)).result()}", flush=True)


if __name__ == "__main__":
    typer.run(main)
