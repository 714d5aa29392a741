"""From a stream's signs to the probability that any of it is forged, and on to the verdict."""

# ruff: noqa: RUF012 (pydantic copies a default for each instance)

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scipy.special import expit, logit

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.result import Result, Segment
from erf_tfd.segments.correction import Correction
from erf_tfd.segments.erf import Tree, statistics
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import SCORE
from erf_tfd.segments.signs import Signs, measure_signs
from erf_tfd.settings.section import Section
from erf_tfd.settings.segments import SegmentSettings


class Regression(Section):
    """A logistic regression on named signs. One with no weight counts for nothing."""

    weights: Signs = {"strongest": 1.0, "length_allowance": 0.5}
    bias: float = 0.0

    def log_odds(self, signs: Signs) -> float:
        return self.bias + sum(weight * signs[name] for name, weight in self.weights.items())


class Decision(Section):
    """What is fitted on validation data once the network is trained."""

    regressions: dict[Modality, Regression] = dict.fromkeys(MODALITIES, Regression())
    trees: dict[Modality, Tree] = dict.fromkeys(MODALITIES, Tree(probability=0.0))
    threshold: float = 0.5
    corrections: dict[Modality, Correction] = {}
    """From a reviewer's marks."""
    fake_probabilities: tuple[float, ...] = ()
    """Of the validation forgeries, for `calibrate`'s report. They decide no score."""

    def probabilities(
        self, modality: Modality, evidence: Evidence, settings: SegmentSettings
    ) -> tuple[float, float]:
        """Compute the probabilities that any of a stream is forged, and that all of it is."""
        correction = self.corrections.get(modality)
        shift = correction.log_odds(evidence.pooled) if correction else 0.0
        if settings.erf == "rule":
            best = float(evidence.proposals[0, SCORE])
            return float(expit(logit(best) + shift)) if shift else best, 0.0
        signs = measure_signs(evidence, settings)
        probability = float(expit(self.regressions[modality].log_odds(signs) + shift))
        return probability, probability * self.trees[modality].wholly_fake(
            statistics(evidence, settings.whole)
        )


def with_verdict(
    result: Result, probabilities: Mapping[Modality, float], segments: Sequence[Segment]
) -> Result:
    """Call a video `fake` if it has segments, as each stream above the threshold does."""
    return replace(
        result,
        verdict="fake" if segments else "real",
        fake_probability=max(probabilities.values()),
        audio_probability=probabilities.get("audio"),
        visual_probability=probabilities.get("visual"),
        segments=tuple(sorted(segments, key=lambda segment: segment.start_seconds)),
    )
