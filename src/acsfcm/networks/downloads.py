"""Get a pretrained model's weights, from the Hugging Face Hub or from a folder, and check them."""

import hashlib
import logging
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import DEFAULT_MODEL

_FILE = "model.safetensors"

Weights = dict[str, NDArray[Any]]


class Checkpoint(NamedTuple):
    name: str
    revision: str
    digest: str
    """SHA-256 of the tensors' names and bytes, not of the file, so a copy that was saved again matches."""
    megabytes: int
    subfolder: str = ""
    """Where it lies in the folder of `--deep-model`."""

    @property
    def command(self) -> str:
        folder = Path("FOLDER", self.subfolder)
        return f"`hf download {self.name} --revision {self.revision} --local-dir {folder}`"


DINOV2 = Checkpoint(
    DEFAULT_MODEL,
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "3a697b872089933d345fd71087af86e85ff31886cf1e2654763dc1884ef2af27",
    88,
)
SAM = Checkpoint(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    "4d2293307db6c980b45d44a0f38ebde77c1d29e7928d3272be0db54d7b83e025",
    156,
    "sam",
)


def _checked(model: Checkpoint, path: str | Path) -> Weights | None:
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
    return weights if digest.hexdigest() == model.digest else None


def from_folder(model: Checkpoint, folder: str) -> Weights:
    file = Path(model.subfolder, _FILE)
    try:
        weights = _checked(model, folder / file)
    except OSError as error:
        raise AcsfcmError(
            f"{folder} is not a usable model folder: it has no readable {file}. Run {model.command}."
        ) from error
    if weights is None:
        raise AcsfcmError(
            f"The {file} in {folder} is damaged, or is not that of {model.name}. Run {model.command}."
        )
    return weights


def from_hub_cache(model: Checkpoint) -> Weights | None:
    """The weights of an earlier download, if they are whole."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(model.name, _FILE, revision=model.revision)
    return _checked(model, cached) if isinstance(cached, str) else None


def from_hub(model: Checkpoint) -> Weights:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if weights := from_hub_cache(model):
        return weights
    is_damaged = bool(try_to_load_from_cache(model.name, _FILE, revision=model.revision))
    # Otherwise the client makes a request of its own, and reports on the programs around it.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("acsfcm").warning(
        f"Downloading {model.name} ({model.megabytes} MB). This happens once."
    )
    remedy = f"run {model.command} elsewhere and pass --deep-model FOLDER. --no-deep works without the model."
    try:
        path = hf_hub_download(
            model.name, _FILE, revision=model.revision, force_download=is_damaged, token=False
        )
    except Exception as error:  # the client lets those of its HTTP library through
        if isinstance(error, OSError) and error.filename:
            raise AcsfcmError(
                f"Cannot save the model in {constants.HF_HUB_CACHE}: {error.strerror}. "
                f"Set HF_HOME to a folder that can be written, or {remedy}"
            ) from error
        cause = error.__cause__ or error  # the client's own error blames the connection for everything
        raise AcsfcmError(
            f"The model {model.name} is not on this machine and could not be downloaded "
            f"({type(cause).__name__}: {' '.join(str(cause).split())}). Try again, or {remedy}"
        ) from error
    if weights := _checked(model, path):
        return weights
    raise AcsfcmError(f"The download of {model.name} arrived damaged. Run this again, or {remedy}")
