"""How each benchmark counts."""

from dataclasses import dataclass

from erf_tfd.datasets.layouts import Layout


@dataclass(frozen=True)
class Protocol:
    ap_weights: dict[float, float]
    """For each IoU threshold, its share of the localization score."""
    ar_weights: dict[int, float]
    """For each number of proposals, likewise."""
    official_quirks: bool
    """LAV-DF's and AV-Deepfake1M's arithmetic: real videos count, an IoU must be strictly above
    the threshold, and the first rank adds nothing to AP."""
    has_localization: bool = True
    has_final: bool = False


PROTOCOLS: dict[Layout, Protocol] = {
    "ddl-av": Protocol(
        {0.5: 1 / 16, 0.75: 2 / 16, 0.9: 2 / 16, 0.95: 3 / 16},
        {5: 3 / 16, 10: 2 / 16, 20: 2 / 16, 30: 1 / 16},
        official_quirks=False,
        has_final=True,
    ),
    "av1m": Protocol(
        dict.fromkeys((0.5, 0.75, 0.9, 0.95), 1 / 8),
        dict.fromkeys((5, 10, 20, 30, 50), 1 / 10),
        official_quirks=True,
    ),
    "lav-df": Protocol(
        dict.fromkeys((0.5, 0.75, 0.95), 0),
        dict.fromkeys((10, 20, 50, 100), 0),
        official_quirks=True,
        has_localization=False,
    ),
}
