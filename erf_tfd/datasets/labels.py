"""Label records, as DDL-AV, AV-Deepfake1M and LAV-DF write them."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain, product
from typing import Annotated, Any, Literal, Self

import ijson
from pydantic import AfterValidator, BaseModel, FiniteFloat, ValidationError, model_validator
from upath import UPath

from erf_tfd.core.clock import MODALITIES, Modality, Span
from erf_tfd.core.limits import LARGEST_JSON_BYTES, check_bytes
from erf_tfd.datasets.lists import tidy_name
from erf_tfd.errors import UsageError, describe_invalid

LABEL_KEYS = {
    "modify_type",
    "fake_periods",
    *(f"{m}fake_segments" for m in ("", "audio_", "visual_")),
}
DDL_AV_GENUINE = "real_audio_real_visual"
DDL_AV_TYPES: dict[str | None, tuple[Modality, ...]] = {
    DDL_AV_GENUINE: (),
    "fake_audio_real_visual": ("audio",),
    "real_audio_fake_visual": ("visual",),
    "fake_audio_fake_visual": MODALITIES,
}
AV1M_TYPES: dict[str | None, tuple[Modality, ...]] = {
    "real": (),
    "audio_modified": ("audio",),
    "visual_modified": ("visual",),
    "both_modified": MODALITIES,
}
FORGED_STREAMS = DDL_AV_TYPES | AV1M_TYPES
MODIFY_TYPES = (*filter(None, FORGED_STREAMS), "fake")
"""The last names no stream."""
SPELLINGS = {
    **{name.replace("_", ""): name for name in MODIFY_TYPES},
    **dict.fromkeys(("genuine", "authentic", "bonafide", "original", "unmodified", "none"), "real"),
    **dict.fromkeys(("forged", "modified", "manipulated", "deepfake", "spoof"), "fake"),
    **{
        f"{visual}visual{audio}audio": f"{audio}_audio_{visual}_visual"
        for audio, visual in product(("real", "fake"), repeat=2)
    },
}
FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


def _read_modify_type(text: str) -> str:
    """Give the data sets' own name for it, whatever its case and separators."""
    if name := SPELLINGS.get(re.sub(r"[\W_]", "", text.lower()).replace("video", "visual")):
        return name
    raise ValueError(f"{text!r} is none of {', '.join(MODIFY_TYPES)}")


def _read_flag(record: dict[str, Any], key: str) -> bool:
    if (flag := FLAGS.get(str(record.get(key, False)).strip().lower())) is None:
        raise ValueError(f"{key} is true or false, not {record[key]!r}")
    return flag


def _forwards(span: Span) -> Span:
    if span[1] < span[0]:
        raise ValueError(f"the segment {list(span)} ends before it starts")
    return span


LabelledSpan = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_forwards)]
Name = Annotated[str, AfterValidator(tidy_name)]
ForgedStream = Literal[Modality, "any"]


class Label(BaseModel, frozen=True, extra="allow"):
    file: Name
    place: str = ""
    """Where the record stands, for messages."""
    split: str | None = None
    original: Name | None = None
    """The video that this one was made from."""
    modify_type: Annotated[str, AfterValidator(_read_modify_type)] | None = None
    audio_fake_segments: list[LabelledSpan] = []
    visual_fake_segments: list[LabelledSpan] = []
    fake_segments: list[LabelledSpan] = []
    """The truth for evaluation. DDL-AV lists the sound's, then the picture's, overlaps unmerged."""
    fake_periods: list[LabelledSpan] | None = None
    """LAV-DF's name for it."""
    untimed: tuple[ForgedStream, ...] = ()
    """The streams that are forged at times which the label does not give."""

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, record: dict[str, Any]) -> dict[str, Any]:
        if not LABEL_KEYS & record.keys():
            raise ValueError(f"a record needs one of: {', '.join(sorted(LABEL_KEYS))}")
        record = {key: value for key, value in record.items() if value not in (None, "")}
        if "fake_periods" in record:  # LAV-DF has one list, and a flag for each modality.
            periods = record["fake_segments"] = record["fake_periods"]
            record["audio_fake_segments"] = periods if _read_flag(record, "modify_audio") else []
            record["visual_fake_segments"] = periods if _read_flag(record, "modify_video") else []
        return record

    @model_validator(mode="after")
    def _relate_lists(self) -> Self:
        separate = self.audio_fake_segments + self.visual_fake_segments
        if not self.fake_segments:
            self.fake_segments.extend(separate)
        # DDL-AV forges its streams at different times, so its one list cannot stand for two.
        elif not separate and self.modify_type != "fake_audio_fake_visual":
            for modality in FORGED_STREAMS.get(self.modify_type, ()):
                self.segments(modality).extend(self.fake_segments)
        return self

    @property
    def is_fake(self) -> bool:
        named_fake = self.modify_type is not None and FORGED_STREAMS.get(self.modify_type) != ()
        return bool(self.fake_segments or self.untimed) or named_fake

    def is_forged(self, modality: Modality) -> bool | None:
        """Tell whether a stream is forged. None if the label says only that some stream is."""
        if self.segments(modality) or modality in self.untimed:
            return True
        return None if "any" in self.untimed else False

    def segments(self, modality: Modality) -> list[Span]:
        return self.audio_fake_segments if modality == "audio" else self.visual_fake_segments


def read_labels(path: UPath) -> Iterator[Label]:
    """Stream a JSON file that holds one record, or a list of them, which may be a million long."""
    check_bytes(path, path.stat().st_size, LARGEST_JSON_BYTES)
    with path.open("rb") as file:
        if file.read(len(BOM_UTF8)) != BOM_UTF8:
            file.seek(0)
        number = 0
        try:
            events = ijson.parse(file, use_float=True)
            first = next(events)
            records = ijson.items(chain([first], events), "item" * (first[1] == "start_array"))
            for number, record in enumerate(records, 1):
                yield parse_label(record, f"{path}, record {number}")
        except (ijson.JSONError, UnicodeError) as error:
            cause = str(error).splitlines()[0]
            raise UsageError(
                f"{path}, record {number + 1}, is not JSON in UTF-8: {cause}"
            ) from error


def parse_label(record: Any, place: str) -> Label:
    if not isinstance(record, dict):
        raise UsageError(f"{place} should be an object with a file and its segments")
    try:
        return Label.model_validate(record | {"place": place})
    except ValidationError as error:
        file = f" ({record['file']})" if "file" in record else ""
        raise UsageError(f"{place}{file}: {describe_invalid(error)}") from error
