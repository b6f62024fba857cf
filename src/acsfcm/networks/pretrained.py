"""Get a pretrained network's weights, from the Hugging Face Hub or a folder, check them, and open it.

The package holds only its graphs, which the scripts in `training` write. On first use a graph is filled with
the published weights, quantised to eight bits and kept in the user's cache.
"""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.io.atomic import replacing
from acsfcm.networks import runtime

_FILE = "model.safetensors"

Weights = dict[str, NDArray[Any]]

GRAPHS = Path(__file__).with_name("graphs")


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


def _from_cache(path: Path, threads: int) -> Any:
    with suppress(Exception):  # missing or damaged; ONNX Runtime's errors have no common base
        return runtime.open_session(path, threads)
    return None


class Network(NamedTuple):
    """Its methods take `source`, which is `DEFAULT_MODEL` for the Hub, or else a folder."""

    name: str
    checkpoint: Checkpoint

    def graph(self, precision: str) -> Path:
        return GRAPHS / f"{self.name}-{precision}.onnx"

    @property
    def cache_path(self) -> Path:
        from platformdirs import user_cache_path

        folder = os.environ.get("ACSFCM_CACHE_DIR") or user_cache_path("acsfcm", appauthor=False)
        made_by = hashlib.sha256(self.graph("int8").read_bytes() + runtime.onnxruntime().__version__.encode())
        return Path(folder) / f"{self.name}-{made_by.hexdigest()[:12]}.onnx"

    @property
    def _is_kept(self) -> bool:
        return os.path.isfile(self.cache_path)  # noqa: PTH113

    def filled(self, precision: str, weights: Weights, threads: int, **options: Any) -> Any:
        text = self.graph(precision).read_bytes()  # the runtime refuses weights that a graph does not name
        used = {name: array for name, array in weights.items() if name.encode() in text}
        return runtime.open_session(self.graph(precision), threads, used, **options)

    def _open_on_cpu(self, given: Weights | None, threads: int) -> Any:
        path = self.cache_path
        if session := _from_cache(path, threads):
            return session
        from filelock import FileLock

        weights = given or from_hub(self.checkpoint)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if session := _from_cache(path, threads):  # another first run has made it
                    return session
                with replacing(path) as partial:
                    self.filled("int8", weights, threads, save_as=partial)
                return runtime.open_session(path, threads)
        except Exception:  # a folder that is read-only or full
            logging.getLogger("acsfcm").warning(
                f"Cannot keep the model in {path.parent}, so each run prepares it again. "
                "Set ACSFCM_CACHE_DIR to a folder that can be written."
            )
            return self.filled("int8", weights, threads)

    def _given(self, source: str) -> Weights | None:
        """A folder is checked even when the cache would do, so that a wrong one never seems to work."""
        subfolder = self.checkpoint.subfolder
        if source == DEFAULT_MODEL or (subfolder and not Path(source, subfolder).is_dir()):
            return None
        return from_folder(self.checkpoint, source)

    def _open(self, source: str, threads: int) -> Any:
        given = self._given(source)
        if gpus := runtime.gpu_providers():
            # A GPU needs the weights themselves, but a machine with the kept model never needs the network.
            given = given or (from_hub_cache if self._is_kept else from_hub)(self.checkpoint)
            session = given and self.filled("float", given, threads, providers=[*gpus, runtime.CPU])
            if session and runtime.is_on_gpu(session):  # else the build is for a GPU that is not there
                return session
        return self._open_on_cpu(given, threads)

    def fetch(self, source: str) -> None:
        """Download the weights if they are needed, or check their folder. No session is opened."""
        if not (self._given(source) or self._is_kept):
            from_hub(self.checkpoint)

    def session(self, source: str = DEFAULT_MODEL, threads: int | None = None) -> Any:
        """The first call on a machine downloads the weights, unless a folder holds them."""
        return runtime.shared_session((self.name, source), threads, lambda count: self._open(source, count))
