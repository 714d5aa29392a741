"""Whether a forged set's labels can be told without looking for a forgery.

python benchmarks/shortcuts.py FORGED

Each cue's AUC should be near 0.5, and so should that of a classifier which has them all.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLE_RATE_HZ
from erf_tfd.media.blocks import join
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.runtime.progress import with_progress


def describe(label_path: Path) -> dict[str, float]:
    label = json.loads(label_path.read_bytes())
    path = label_path.parents[1] / f"{label['split']}_data" / label["file"]
    seconds = max(label["video_frames"] / FRAME_RATE_HZ, label["audio_frames"] / SAMPLE_RATE_HZ)
    cues = {"bitrate": 8 * path.stat().st_size / seconds, "length": seconds}
    if label["audio_frames"]:
        samples = abs(join(Sound(Source(UPath(path)))).values.ravel())
        cues["loudness"] = float(np.sqrt(np.mean(samples**2)))
        cues["leading silence"] = np.argmax(samples > 0.05 * samples.max()) / SAMPLE_RATE_HZ
    return {"fake": bool(label["fake_segments"]), **cues}


def main(forged: Path) -> None:
    if not (paths := sorted(forged.glob("*_metadata_workshop/*.json"))):
        raise typer.BadParameter(f"{forged} is not a set that `erf-tfd forge` made")
    cues = pd.DataFrame(with_progress(map(describe, paths), "Measuring", len(paths)))
    fake = cues.pop("fake")
    classifier = HistGradientBoostingClassifier(max_depth=3, random_state=0)
    cues["all together"] = cross_val_predict(classifier, cues, fake, method="predict_proba")[:, 1]
    print(f"{'cue':<18}{'clips':>6}{'AUC':>8}")
    for name, values in cues.items():
        known = values.notna()
        print(f"{name:<18}{known.sum():>6}{roc_auc_score(fake[known], values[known]):>8.3f}")


if __name__ == "__main__":
    typer.run(main)
