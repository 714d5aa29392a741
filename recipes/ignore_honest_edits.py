"""Teach a model's face encoder to give an edited clip the features of the unedited one.

python recipes/ignore_honest_edits.py RECORDINGS... --out DIR [--model DIR] [--clips 900]

The encoder learns from a frozen copy of itself, so the network and the decision still fit it.
Learning from labels instead makes it forget lip sync's faint splices along with the stickers. The
recordings are those of `erf-tfd forge`, whose held-out speakers are left out. A clip takes 7 MB.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.forge import editing, overlays, picture
from erf_tfd.forge.camera import add_camera_effects, simulate_camera
from erf_tfd.forge.compression import recode_frames
from erf_tfd.forge.footage import Footage, as_bytes, soften
from erf_tfd.forge.material import Material, split_material
from erf_tfd.forge.recordings import list_recordings
from erf_tfd.forge.spans import choose, draw_spans
from erf_tfd.forge.takes import draw_recording
from erf_tfd.model.checkpoint import Model, check_model_files, locate_model, read_model, save_model
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.probe import Probe
from erf_tfd.model.steps import Steps
from erf_tfd.runtime.progress import with_progress
from erf_tfd.storage.paths import locate, prepare_folder
from erf_tfd.training.optimiser import Optimiser

N_FRAMES, N_EDITS, BATCH_SIZE = 44, 3, 8
FORGED_SHARE = 0.5
OVERLAYS = {"sticker": 0.45, "caption": 0.25, "occlusion": 0.05}
RETIMINGS = {"low_frame_rate": 0.2, "freeze_frame": 0.05}
LEARNING_RATE, PROBE_WEIGHT = 1e-3, 0.5
QUIET_LOGIT = -3
"""Far below it, a change in the probe's logit decides nothing."""
PRESENT = torch.ones(BATCH_SIZE, N_FRAMES, dtype=torch.bool)


@dataclass(frozen=True)
class Pair:
    """The backbone's output for a clip that the encoder sees, and for the one that it imitates."""

    seen: Tensor
    wanted: Tensor


def draw_pairs(
    material: Material, encoder: TrainedEncoder, rng: np.random.Generator
) -> Iterator[Pair]:
    """Draw a clip, and pair it with itself and with edits of itself."""
    take, is_forged = draw_recording(material, "video", N_FRAMES, rng), rng.random() < FORGED_SHARE
    if not take.footage or take.n_frames < N_FRAMES:
        return
    footage = add_camera_effects(take.footage, rng)
    if is_forged:
        spans = draw_spans("visual", np.ones(N_FRAMES, bool), rng)
        footage = picture.forge_picture(footage, spans, choose(picture.GENERATOR_SHARES, rng), rng)
    footage, crf = simulate_camera(footage, rng), int(rng.integers(14, 32))
    plain = look(footage.frames, crf, encoder)
    yield from [Pair(plain, plain)] * 2
    for _ in range(N_EDITS):
        if (name := choose(OVERLAYS | RETIMINGS, rng)) in OVERLAYS:
            yield Pair(look(getattr(overlays, name)(footage, rng), crf, encoder), plain)
        elif not is_forged:  # Held frames would move a forgery's ends.
            shown = getattr(editing, name)(N_FRAMES, rng)
            yield Pair(look(footage.frames[shown], crf, encoder), plain)
    if not is_forged:  # Any photograph is to look like the average genuine clip.
        yield Pair(look(slideshow(material, rng), crf, encoder), plain)


def slideshow(material: Material, rng: np.random.Generator) -> Tensor:
    stills, cuts = [], rng.choice(range(1, N_FRAMES), rng.integers(3), replace=False)
    for n_frames in np.diff([0, *sorted(cuts), N_FRAMES]):
        kind = "still" if "still" in material.genuine and rng.random() < 0.7 else "video"
        footage = draw_recording(material, kind, 1, rng).footage
        assert footage
        still = simulate_camera(Footage(footage.frames[:1], footage.face), rng, is_photo=True)
        stills += [soften(still.frames, max(1, rng.uniform(-1, 4)))] * n_frames
    return torch.cat(stills)


def look(frames: Tensor, crf: int, encoder: TrainedEncoder) -> Tensor:
    """Run the backbone on frames after a round trip through H.264."""
    decoded = as_bytes(recode_frames(frames, crf))
    return encoder.backbone.encode(torch.from_numpy(decoded), PRESENT[0])


def imitation_loss(found: Tensor, wanted: Tensor, probe: Probe) -> Tensor:
    """Compare the features, and the probe's alarms, which a splice raises for only a frame."""
    own, theirs = (
        F.softplus(torch.cat([x.values for x in probe(Steps(features, PRESENT))]) - QUIET_LOGIT)
        for features in (found, wanted)
    )
    return F.mse_loss(found, wanted) + PROBE_WEIGHT * F.mse_loss(own, theirs)


def teach(model: Model, pairs: list[Pair], n_steps: int, rng: np.random.Generator) -> None:
    """Train the encoder in evaluation mode, so that it starts as the teacher's very copy."""
    student, teacher = model.visual, deepcopy(model.visual).requires_grad_(False)
    probe = deepcopy(model.network.visual.probe).requires_grad_(False)
    optimiser = Optimiser(student, LEARNING_RATE, n_steps, model.settings.training)

    def augmented(clips: list[Tensor], seed: int) -> Tensor:
        alike = np.random.default_rng(seed)
        return torch.stack([student.augment(clip, alike) for clip in clips])

    for step in with_progress(range(n_steps), "Teaching", n_steps):
        batch = [pairs[index] for index in rng.integers(len(pairs), size=BATCH_SIZE)]
        wanted = teacher(augmented([pair.wanted for pair in batch], step), PRESENT)
        found = student(augmented([pair.seen for pair in batch], step), PRESENT)
        optimiser.step(imitation_loss(found, wanted, probe), step)


def main(
    recordings: list[str],
    out: str = typer.Option(),
    model: str | None = None,
    clips: int = 900,
    steps: int = 3500,
) -> None:
    check_model_files(folder := prepare_folder(locate(out)))
    learner, rng = read_model(locate_model(model)), np.random.default_rng(0)
    material = split_material(list_recordings([*map(locate, recordings)]), seed=0)["train"]
    drawn = with_progress(range(clips), "Editing", clips)
    pairs = [pair for _ in drawn for pair in draw_pairs(material, learner.visual, rng)]
    teach(learner, pairs, steps, rng)
    save_model(learner, folder)


if __name__ == "__main__":
    typer.run(main)
