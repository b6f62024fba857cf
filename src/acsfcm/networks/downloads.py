"""Get the pretrained model's weights, from the Hugging Face Hub or from a folder, and check them."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import DEFAULT_MODEL

REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
# SHA-256 of the tensors' names and bytes, not of the file, so a copy that transformers saved again matches.
_DIGEST = "3a697b872089933d345fd71087af86e85ff31886cf1e2654763dc1884ef2af27"
_FILE = "model.safetensors"
_FETCH = f"`hf download {DEFAULT_MODEL} --revision {REVISION} --local-dir FOLDER`"

Weights = dict[str, NDArray[Any]]


def _checked(path: str | Path) -> Weights | None:
    """The file's tensors, or None if it is damaged or holds others."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        weights = load_file(path)
    except (SafetensorError, TypeError):  # NumPy has no type for some tensors
        return None
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(weights[name].data)
    return weights if digest.hexdigest() == _DIGEST else None


def from_folder(folder: str) -> Weights:
    try:
        weights = _checked(Path(folder) / _FILE)
    except OSError as error:
        raise AcsfcmError(
            f"{folder} is not a usable model folder: it has no readable {_FILE}. Make one with {_FETCH}."
        ) from error
    if weights is None:
        raise AcsfcmError(
            f"The {_FILE} in {folder} is damaged, or is not that of {DEFAULT_MODEL}. Get it with {_FETCH}."
        )
    return weights


def from_hub_cache() -> Weights | None:
    """The weights of an earlier download, if they are whole."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(DEFAULT_MODEL, _FILE, revision=REVISION)
    return _checked(cached) if isinstance(cached, str) else None


def from_hub() -> Weights:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if weights := from_hub_cache():
        return weights
    is_damaged = bool(try_to_load_from_cache(DEFAULT_MODEL, _FILE, revision=REVISION))
    # Otherwise the client makes a request of its own, and reports on the programs around it.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("acsfcm").warning(f"Downloading {DEFAULT_MODEL} (88 MB). This happens once.")
    remedy = f"run {_FETCH} elsewhere and pass --deep-model FOLDER. --no-deep works without the model."
    try:
        path = hf_hub_download(
            DEFAULT_MODEL, _FILE, revision=REVISION, force_download=is_damaged, token=False
        )
    except Exception as error:  # the client lets those of its HTTP library through
        if isinstance(error, OSError) and error.filename:
            raise AcsfcmError(
                f"Cannot save the model in {constants.HF_HUB_CACHE}: {error.strerror}. "
                f"Set HF_HOME to a folder that can be written, or {remedy}"
            ) from error
        cause = error.__cause__ or error  # the client's own error blames the connection for everything
        raise AcsfcmError(
            f"The model {DEFAULT_MODEL} is not on this machine and could not be downloaded "
            f"({type(cause).__name__}: {' '.join(str(cause).split())}). Try again, or {remedy}"
        ) from error
    if weights := _checked(path):
        return weights
    raise AcsfcmError(f"The download of {DEFAULT_MODEL} arrived damaged. Run this again, or {remedy}")
