"""Write a whole forged set, on every core."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import torch
from upath import UPath

from erf_tfd.errors import UsageError, foreign_file_error
from erf_tfd.forge.clips import make_clip
from erf_tfd.forge.material import Material, split_material
from erf_tfd.forge.neural_device import use_device
from erf_tfd.forge.recordings import Recording, list_recordings
from erf_tfd.runtime.hardware import DeviceChoice, choose_device, count_cores
from erf_tfd.runtime.progress import with_progress
from erf_tfd.storage.locking import lock_folder
from erf_tfd.storage.paths import prepare_folder, write_atomically

PICTURE_SHARE = 0.45
HELD_OUT_CLIP_SHARE = 0.08
"""For each of `val` and `test`."""
RECIPE_KEYS = {"recordings", "seed", "pictures"}, {"genuine", "seed"}
"""Of `forge.json`, as it is written now and as 0.1.0 wrote it."""

_materials: dict[str, Material] = {}
"""A worker's copy, sent once and not with every clip."""


def forge_dataset(
    inputs: Sequence[UPath],
    out: UPath,
    n_clips: int,
    seed: int = 0,
    workers: int | None = None,
    picture_share: float = PICTURE_SHARE,
    device: DeviceChoice = "auto",
) -> Counter[str]:
    """Make the clips that `out` does not have yet, and return the number in each split."""
    if not all(map(find_spec, ("diffusers", "pyworld"))):
        raise UsageError('forging needs an extra: run pip install ".[forge]" in the checkout')
    chosen, recordings = choose_device(device), list_recordings(inputs)
    materials = split_material(recordings, seed)
    recipe = {"recordings": _digest(recordings), "seed": seed, "pictures": picture_share}
    n_held_out = round(HELD_OUT_CLIP_SHARE * n_clips)
    sizes = Counter[str]({split: n_held_out for split in ("val", "test") if split in materials})
    sizes["train"] = n_clips - sizes.total()
    jobs = [(split, number) for split, size in sizes.items() for number in range(size)]
    with lock_folder(prepare_folder(out)):
        _claim(out, recipe)
        pool = ProcessPoolExecutor(
            workers or count_cores(), get_context("spawn"), _start_worker, (materials, chosen)
        )
        try:
            written = pool.map(partial(_write_clip, out, seed, picture_share), jobs)
            for _ in with_progress(written, "Forging", len(jobs)):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
    return sizes


def _claim(out: UPath, recipe: dict[str, object]) -> None:
    """Claim the folder for one recipe. Two would put the same speaker in two splits."""
    path = out / "forge.json"
    if path.exists() and _read_recipe(path) != recipe:
        raise UsageError(
            f"{out} holds a set from other recordings or settings, so one speaker could end up in "
            "two splits: name a new folder"
        )
    write_atomically(path, json.dumps(recipe).encode())


def _read_recipe(path: UPath) -> dict[str, object]:
    """Read the recipe of an earlier run. Any other file of that name is refused."""
    with suppress(IsADirectoryError, ValueError):
        recipe = json.loads(path.read_bytes())
        if isinstance(recipe, dict) and recipe.keys() in RECIPE_KEYS:
            return recipe
    raise foreign_file_error(path)


def _digest(recordings: Sequence[Recording]) -> str:
    """Identify all that decides the splits, wherever the recordings lie."""
    described = [
        (r.source.path.name, r.n_bytes, r.kind, r.corpus, r.generator, r.family)
        + (r.speaker,) * (r.speaker != str(r.source.path))
        for r in recordings
    ]
    return hashlib.sha256(ascii(described).encode()).hexdigest()


def _start_worker(materials: dict[str, Material], device: torch.device) -> None:
    torch.set_num_threads(1)
    use_device(device)
    _materials.update(materials)


def _write_clip(out: UPath, seed: int, picture_share: float, job: tuple[str, int]) -> None:
    split, _ = job
    name = hashlib.sha256(repr((seed, job)).encode()).hexdigest()[:32]
    label_path = out / f"{split}_metadata_workshop" / f"{name}.json"
    if label_path.exists():
        return
    clip, content = make_clip(
        _materials[split], picture_share, np.random.default_rng(int(name, 16))
    )
    audio, visual = clip.spans["audio"], clip.spans["visual"]
    modify_type = f"{'fake' if audio else 'real'}_audio_{'fake' if visual else 'real'}_visual"
    record = {
        "file": f"{modify_type}/{name}.mp4",
        "split": split,
        "modify_type": modify_type,
        "audio_fake_segments": audio,
        "visual_fake_segments": visual,
        "fake_segments": audio + visual,
        "video_frames": 0 if clip.frames is None else len(clip.frames),
        "audio_frames": 0 if clip.samples is None else len(clip.samples),
        "generator": "+".join(clip.generators) or "genuine",
        "edit": clip.edit or "none",
        "events": "+".join(clip.take.events) or "none",
        "channels": "+".join(clip.channels) or "none",
        "corpus": recording.corpus if (recording := clip.take.recording) else "none",
        "speakers": clip.take.speakers,
    }
    write_atomically(out / f"{split}_data" / modify_type / f"{name}.mp4", content)
    write_atomically(label_path, json.dumps(record).encode())
