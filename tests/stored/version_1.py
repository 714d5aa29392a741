"""What the first release stored, and the script that had it do so.

To write `version-1/` again, run this file with a checkout of aade125 on PYTHONPATH.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import torch
from upath import UPath

from erf_tfd import load_model

STORED = Path(__file__).with_name("version-1")
PLACE = Path("/tmp/erf-tfd-version-1")
"""Version 1 knew a clip by its absolute path and its time, and a speech model by its path."""
MODIFIED = 1_700_000_000
TINY = {
    "visual": {"backbone": {"frame_size": 32}, "channels": [12], "width": 8},
    "audio": {
        "hidden_width": 8,
        "width": 12,
        "backbone": {"repository": str(PLACE / "speech"), "n_layers": 1},
    },
    "network": {
        "window_frames": 96,
        "context_frames": 16,
        "width": 8,
        "n_heads": 2,
        "n_levels": 3,
        "boundary": {"n_durations": 16, "n_samples": 4, "widths": [8, 8]},
    },
    "training": {
        "encoder_epochs": {"audio": 8, "visual": 8},
        "encoder_batch_size": 2,
        "encoder_learning_rate": 1e-2,
        "epochs": 6,
        "batch_size": 2,
        "learning_rate": 1e-2,
    },
}


def put_in_place():
    """Copy the clips and the speech model to where they were. Other test runs may be reading."""
    for path in [*STORED.glob("clips/*"), *STORED.glob("speech/*")]:
        copy = PLACE / path.relative_to(STORED)
        if not (copy.exists() and copy.read_bytes() == path.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, draft := copy.with_name(f".{os.getpid()}.draft"))
            draft.replace(copy)
        if copy.stat().st_mtime != MODIFIED:
            os.utime(copy, (MODIFIED, MODIFIED))


def figures(result):
    """All that a model decides about a clip. Proposals of nearly one score may swap places."""
    tracks = result.frame_scores.audio, result.frame_scores.visual
    kinds = ("fake", "audio", "visual", "fully_fake")
    found = {
        "probabilities": [getattr(result, f"{kind}_probability") or 0 for kind in kinds],
        "segments": [(s.start_seconds, s.end_seconds, s.score) for s in result.segments],
        "proposals": np.sort(result.proposals, axis=0),
        "merged_proposals": np.sort(result.merged_proposals, axis=0),
        "frames": np.nan_to_num(tracks, nan=-1),
    }
    return {name: np.ravel(x).astype(float).round(5).tolist() for name, x in found.items()}


def write():
    import transformers

    from erf_tfd import flows
    from erf_tfd.forge.writer import encode_mp4
    from erf_tfd.model.checkpoint import new_model
    from erf_tfd.sample import make_streams
    from erf_tfd.settings import load_preset
    from erf_tfd.training import stages
    from erf_tfd.training.splits import read_dataset

    portrait, speech = make_streams({})

    def write_clip(path, first, n_frames, audio=(), visual=()):
        """A forged sound has a hum, and a forged picture has noise. None leaves the picture out."""
        chosen = (first + np.arange(n_frames)) % len(portrait)
        frames = portrait[chosen, ::4, ::4]
        samples = speech[: len(portrait) * 640].reshape(-1, 640)[chosen].ravel()
        for start, end in audio:
            ticks = np.arange(round(start * 16_000), round(end * 16_000))
            samples[ticks] += 0.2 * np.sin(ticks * 0.6)
        for start, end in visual or ():
            patch = frames[round(start * 25) : round(end * 25), 24:48, 16:40]
            patch[:] = np.random.default_rng(first).integers(256, size=(len(patch), 1, 1, 1))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_mp4(None if visual is None else frames, samples))

    for folder in (STORED, PLACE):
        shutil.rmtree(folder, ignore_errors=True)
    write_clip(STORED / "clips/genuine.mp4", 0, 60)
    write_clip(STORED / "clips/partly.mp4", 10, 130, [(1.13, 1.91)], [(3.0, 3.6)])
    write_clip(STORED / "clips/wholly.mp4", 20, 60, [(0, 2.4)], [(0, 2.4)])
    spans = [(1.0, 1.6), (4.0, 6.0), (6.5, 9.0), (11.0, 13.4), (17.0, 17.3)]
    write_clip(STORED / "clips/long.m4a", 0, 500, spans, None)
    write_clip(STORED / "clips/long-genuine.m4a", 30, 350, (), None)
    (STORED / "clips/broken.mp4").write_bytes(b"no video")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.Wav2Vec2Config(num_hidden_layers=2, conv_dim=[8] * 7, **sizes)
    transformers.Wav2Vec2Model(config).save_pretrained(STORED / "speech")
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(STORED / "speech")
    put_in_place()

    rows, choices = ["file,modality,start,end,split"], [[], [(0.4, 1)], [(1, 1.8)], [(0, 2.4)]]
    for number in range(24):
        own = {"audio": choices[number % 4], "visual": choices[number // 4 % 4]}
        own = own if number < 22 else {}
        write_clip(PLACE / f"data/{number}.mp4", 7 * number, 60, **own)
        cells = [f"{m},{a},{b}" for m, spans in own.items() for a, b in spans] or [",,"]
        rows += [f"{number}.mp4,{c},{'train' if number < 16 else 'val'}" for c in cells]
    (table := UPath(PLACE / "data/labels.csv")).write_text("\n".join(rows))
    settings = load_preset("base").changed(TINY)
    dataset = read_dataset(table, settings.training)
    stages.train(new_model(settings), dataset, UPath(PLACE / "model"), UPath(PLACE / "data/cache"))

    flows.score([PLACE / "clips"], PLACE / "run", PLACE / "model", PLACE / "cache", device="cpu")
    for name in ("model", "cache", "run"):
        shutil.move(PLACE / name, STORED / name)
    shutil.rmtree(PLACE / "data")


def write_scores():
    """With a threshold of 0, so that every stream shows its segments."""
    detector = load_model(STORED / "model", device="cpu", threshold=0)
    clips = sorted(path for path in (PLACE / "clips").iterdir() if path.stem != "broken")
    scores = {path.name: figures(detector.score(path)) for path in clips}
    (STORED / "scores.json").write_text(json.dumps(scores, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    from erf_tfd import hardware

    hardware.has_bfloat16 = lambda device: False
    write()
    write_scores()
