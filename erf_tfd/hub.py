"""Files from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from erf_tfd.errors import ErfTfdError


def download(repository: str, name: str, revision: str | None = None) -> Path:
    """Fetch a file once. After that, no run needs the network."""
    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except OSError as error:
        raise ErfTfdError(
            f"cannot download {name} of {repository} from huggingface.co. Connect this machine "
            "once, or copy the Hugging Face cache (HF_HOME) from one that has it."
        ) from error
