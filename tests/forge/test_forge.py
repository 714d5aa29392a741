import json
from contextlib import nullcontext

import numpy as np
import pytest
import soundfile
import torch
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.forge.dataset import forge_dataset
from erf_tfd.forge.footage import Footage
from erf_tfd.forge.picture import GENERATOR_SHARES as PICTURE_GENERATORS
from erf_tfd.forge.picture import forge_picture
from erf_tfd.forge.sound import GENERATOR_SHARES as SOUND_GENERATORS
from erf_tfd.forge.sound import forge_sound
from erf_tfd.media.faces import Box
from erf_tfd.sample import speech
from erf_tfd.storage.locking import lock_folder


@pytest.mark.parametrize("generator", SOUND_GENERATORS)
def test_forged_sound_differs_within_its_label_and_nowhere_else(generator):
    genuine = speech()
    forged = forge_sound(genuine, [(1.0, 1.5)], generator, np.random.default_rng(0))
    changed = np.flatnonzero(forged != genuine) / 16_000
    assert (changed[0], changed[-1]) == pytest.approx((1.0, 1.5), abs=0.008)
    assert forged[16_000:24_000].std() == pytest.approx(genuine[16_000:24_000].std(), rel=0.4)


@pytest.mark.parametrize("generator", PICTURE_GENERATORS)
def test_a_forged_picture_differs_within_its_label_and_nowhere_else(generator):
    frames = torch.from_numpy(np.random.default_rng(0).uniform(0, 255, (20, 3, 224, 224))).float()
    footage = Footage(frames, Box(112, 112, 110))
    forged = forge_picture(footage, [(0.28, 0.56)], generator, np.random.default_rng(0))
    changed = forged.frames != frames
    assert changed.flatten(1).any(dim=1).nonzero().flatten().tolist() == list(range(7, 14))
    assert not changed[:, :, :20].any()


def test_a_forged_set_has_ddl_avs_layout_and_no_speaker_in_two_splits(forged):
    records = [json.loads(path.read_text()) for path in forged.glob("*_workshop/**/*.json")]
    assert len(records) == 32
    splits = {}
    for record in records:
        assert (forged / f"{record['split']}_data" / record["file"]).is_file()
        assert record["file"].startswith("fake_audio") == bool(record["audio_fake_segments"])
        assert ("fake_visual" in record["file"]) == bool(record["visual_fake_segments"])
        for speaker in record["speakers"]:
            assert splits.setdefault(speaker, record["split"]) == record["split"]
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("content", ['{"seed": 0}', "[]", "my notes", None])
def test_a_users_own_file_and_a_folder_in_use_are_refused(tmp_path, content):
    soundfile.write(genuine := tmp_path / "a.flac", speech(), 16_000)
    (out := UPath(tmp_path / "out")).mkdir()
    if content:
        (out / "forge.json").write_text(content)
    cause = r"forge\.json would be replaced" if content else "another run is writing"
    with nullcontext() if content else lock_folder(out), pytest.raises(UsageError, match=cause):
        forge_dataset([UPath(genuine)], out, 1)
    assert [path.read_text() for path in out.rglob("*.json")] == [content] * bool(content)
