"""Pretrained files, from the Hugging Face hub or from a place of the user's own."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from erf_tfd.errors import ErfTfdError, UsageError, reason

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
REFUSALS = (401, 403, 404)

# Behind a slow mirror this may be set to years, and httpcore2 overflows on more than 24 days.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


def download(repository: str, names: str | Sequence[str], revision: str | None = None) -> Path:
    """Fetch the first of these files that there is, once. After that, no run needs the network."""
    names = [names] if isinstance(names, str) else names
    try:
        for name in names:
            if isinstance(held := try_to_load_from_cache(repository, name, revision=revision), str):
                return Path(held)
    except ValueError as error:
        raise UsageError(f"{repository} is neither a folder nor a name on the hub") from error
    for name in names:
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # Each layer of a network client has errors of its own.
            if _status(cause := error) not in REFUSALS:
                raise ErfTfdError(
                    f"cannot download {repository} from the Hugging Face hub "
                    f"({reason(error.__cause__ or error).splitlines()[0]}). It is needed once: "
                    "connect this machine, set HTTPS_PROXY or HF_ENDPOINT, or copy the hub's "
                    "cache (HF_HOME) from a machine that has it."
                ) from error
    raise UsageError(
        f"the Hugging Face hub has no {' or '.join(names)} of {repository}: check the name and "
        "the revision, and set HF_TOKEN if the model is private or gated"
    ) from cause


def _status(error: Exception) -> int | None:
    responses = (getattr(part, "response", None) for part in (error, error.__cause__))
    return next((r.status_code for r in responses if r is not None), None)


def locate_pinned(repository: str, names: Sequence[str], revision: str | None) -> tuple[Path, str]:
    """The first of these files in a folder or on the hub, and the revision that pins it."""
    if not (folder := Path(repository).expanduser()).is_dir():
        path = download(repository, names, revision)
        return path, path.parent.name
    for name in names:
        if (folder / name).is_file():
            return folder / name, pin_file(folder / name, revision)
    raise UsageError(f"{folder} has no {' or '.join(names)}")


def pin_file(path: Path, revision: str | None) -> str:
    """Return a local file's digest as its revision, and refuse a file that has another."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if revision not in (None, digest):
        raise UsageError(f"{path} is not the file that the model was trained with")
    return digest


def absolute_if_local(location: str) -> str:
    """Make a local path absolute, so that a model opens from any working folder."""
    path = Path(location).expanduser()
    return str(path.absolute()) if path.exists() else location
