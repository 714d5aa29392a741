"""Label records, as DDL-AV, AV-Deepfake1M and LAV-DF write them."""

import json
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, FiniteFloat, ValidationError, model_validator
from upath import UPath

from erf_tfd.clock import Modality, Span
from erf_tfd.errors import UsageError, explain

LABEL_KEYS = {
    "modify_type",
    "fake_periods",
    *(f"{m}fake_segments" for m in ("", "audio_", "visual_")),
}
GENUINE_TYPES = ("real", "real_audio_real_visual")


def _forwards(span: Span) -> Span:
    if span[1] < span[0]:
        raise ValueError(f"the segment {list(span)} ends before it starts")
    return span


Segment = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_forwards)]


class Label(BaseModel, frozen=True):
    file: str
    split: str | None = None
    modify_type: str | None = None
    audio_fake_segments: list[Segment] = []
    visual_fake_segments: list[Segment] = []
    fake_segments: list[Segment] = []
    """The truth for evaluation. DDL-AV lists the sound's, then the picture's, overlaps unmerged."""
    fake_periods: list[Segment] | None = None
    """LAV-DF's name for it."""

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        if not LABEL_KEYS & record.keys():
            raise ValueError(f"a record needs one of: {', '.join(sorted(LABEL_KEYS))}")
        record = {key: value for key, value in record.items() if value is not None}
        if "fake_periods" in record:  # LAV-DF has one list, and a flag for each modality.
            periods = record["fake_segments"] = record["fake_periods"]
            record["audio_fake_segments"] = periods if record.get("modify_audio") else []
            record["visual_fake_segments"] = periods if record.get("modify_video") else []
        return record

    @model_validator(mode="after")
    def _join_modalities(self) -> Self:
        if not self.fake_segments:
            self.fake_segments.extend(self.audio_fake_segments + self.visual_fake_segments)
        return self

    @property
    def is_fake(self) -> bool:
        return bool(self.fake_segments) or self.modify_type not in (None, *GENUINE_TYPES)

    def segments(self, modality: Modality) -> list[Span]:
        return self.audio_fake_segments if modality == "audio" else self.visual_fake_segments


def read_labels(path: UPath) -> list[Label]:
    """Read a JSON file that holds one record, or a list of them."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not a JSON label file: {error}") from error
    labels = []
    for number, record in enumerate(content if isinstance(content, list) else [content], 1):
        try:
            labels.append(Label.model_validate(record))
        except ValidationError as error:
            raise UsageError(f"{path}, record {number}: {explain(error)}") from error
    return labels
