import pytest
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.settings.schema import load_preset


@pytest.mark.parametrize(
    ("preset", "text", "message"),
    [
        ("base", "[training]\nepoks = 3", r"training\.epoks: no such setting.*training\.epochs"),
        ("base", "[network]\nepochs = 3", r"Did you mean training\.epochs"),
        ("base", "[audio.backbone]\nn_layer = 3", r"Did you mean audio\.backbone\.n_layers"),
        ("base", '[audio]\nkind = "hubert"', "'speech', 'vit', 'byol-a'"),
        ("base", '[audio]\nkind = "byol-a"', "backbone: Field required"),
        ("base", "[network]\nhead = false", "segments.sources names the head"),
        ("paper", "[visual]\nwindow_frames = 128", "visual.window_frames must hold the 512"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, preset, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_preset(preset).override(UPath(tmp_path / "a.toml"))


def test_the_paper_preset_has_section_4_1s_values():
    paper = load_preset("paper")
    boundary, nms, training = paper.network.boundary, paper.segments.soft_nms, paper.training
    assert (paper.network.window_frames, boundary.n_durations, boundary.n_samples) == (512, 40, 10)
    assert (boundary.widths, paper.audio.width, paper.visual.width) == ((512, 128), 256, 256)
    assert (nms.alpha, nms.t1, nms.t2, nms.length_cap_seconds) == (0.7234, 0.1968, 0.4123, None)
    assert (training.learning_rate, training.weight_decay) == (1e-5, 1e-4)
    assert (training.frame_weight, training.modal_boundary_weight) == (2, 1)
    assert (training.contrastive_weight, training.contrastive_margin) == (0.1, 0.99)
    assert paper.segments.erf == "rule"


@pytest.mark.parametrize("preset", ["base", "paper"])
def test_an_empty_change_leaves_what_checkpoints_are_named_for(preset):
    settings = load_preset(preset)
    assert repr(settings.changed({})) == repr(settings)
