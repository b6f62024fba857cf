"""The pretrained vision model behind `--deep`: DINOv2-small (Oquab et al., 2023), run by ONNX Runtime.

The package holds its graph, which `training/backbone.py` writes. On first use the graph is filled with the
published weights, quantised to eight bits and kept in the user's cache.
"""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.io.atomic import replacing
from acsfcm.networks import runtime
from acsfcm.networks.downloads import Weights, from_folder, from_hub, from_hub_cache

PATCHES = 800  # what the model sees, whatever the photo's size
PATCH_SIDE = 14
LAYERS = (6, 9, 12)
GRAPHS = Path(__file__).with_name("graphs")
_QUANTISED, _FLOAT = GRAPHS / "dinov2-small-int8.onnx", GRAPHS / "dinov2-small-float.onnx"


class Patches(NamedTuple):
    """(rows, columns, features) grids of unit vectors."""

    surfaces: NDArray[np.float32]
    """From half-way through the model."""
    parts: NDArray[np.float32]
    """From three quarters of the way through the model, where an object's parts still differ."""
    things: NDArray[np.float32]
    """From its last layer."""


def model_name(given: str | os.PathLike[str] | None) -> str:
    """The Hub's name for the model, or the absolute path of a folder."""
    if given is None or (given == DEFAULT_MODEL and not Path(given).is_dir()):
        return DEFAULT_MODEL
    return str(Path(given).expanduser().absolute())


def _cache_path() -> Path:
    from platformdirs import user_cache_path

    folder = os.environ.get("ACSFCM_CACHE_DIR") or user_cache_path("acsfcm", appauthor=False)
    made_by = hashlib.sha256(_QUANTISED.read_bytes() + runtime.onnxruntime().__version__.encode())
    return Path(folder) / f"dinov2-small-{made_by.hexdigest()[:12]}.onnx"


def _filled(graph: Path, weights: Weights, threads: int, **options: Any) -> Any:
    used = {name: array for name, array in weights.items() if name != "embeddings.mask_token"}
    return runtime.open_session(graph, threads, used, **options)


def _from_cache(path: Path, threads: int) -> Any:
    with suppress(Exception):  # missing or damaged; ONNX Runtime's errors have no common base
        return runtime.open_session(path, threads)
    return None


def _open_on_cpu(given: Weights | None, threads: int) -> Any:
    path = _cache_path()
    if session := _from_cache(path, threads):
        return session
    from filelock import FileLock

    weights = given or from_hub()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if session := _from_cache(path, threads):  # another first run has made it
                return session
            with replacing(path) as partial:
                _filled(_QUANTISED, weights, threads, save_as=partial)
            return runtime.open_session(path, threads)
    except Exception:  # a folder that is read-only or full
        logging.getLogger("acsfcm").warning(
            f"Cannot keep the model in {path.parent}, so each run prepares it again. "
            "Set ACSFCM_CACHE_DIR to a folder that can be written."
        )
        return _filled(_QUANTISED, weights, threads)


def _open(name: str, threads: int) -> Any:
    # A folder is checked even when the cache would do, so that a wrong one never seems to work.
    given = None if name == DEFAULT_MODEL else from_folder(name)
    if gpus := runtime.gpu_providers():
        # A GPU needs the weights themselves, but a machine with the kept model never needs the network.
        given = given or (from_hub_cache() if os.path.isfile(_cache_path()) else from_hub())  # noqa: PTH113
        session = given and _filled(_FLOAT, given, threads, providers=[*gpus, runtime.CPU])
        if session and runtime.is_on_gpu(session):  # else the build is for a GPU that is not there
            return session
    return _open_on_cpu(given, threads)


def fetch_backbone(name: str) -> None:
    """Download the weights if they are needed, or check their folder. No session is opened."""
    if name != DEFAULT_MODEL:
        from_folder(name)
    elif not os.path.isfile(_cache_path()):  # noqa: PTH113
        from_hub()


def load_backbone(name: str = DEFAULT_MODEL, threads: int | None = None) -> Any:
    """The model's session. The first call on a machine downloads the weights, unless `name` is a folder."""
    return runtime.shared_session(name, threads, lambda count: _open(name, count))


def patch_features(rgb: NDArray[np.uint8], name: str, threads: int | None, count: int = PATCHES) -> Patches:
    """The model's features of a picture, resized to about `count` patches."""
    height, width, _ = rgb.shape
    rows = min(max(round((count * height / width) ** 0.5), 1), count)
    columns = round(count / rows)
    size = columns * PATCH_SIDE, rows * PATCH_SIDE
    seen = np.asarray(PIL.Image.fromarray(rgb).resize(size, PIL.Image.Resampling.BICUBIC))
    layers = runtime.run(load_backbone(name, threads), {"rgb": seen.reshape(rows, PATCH_SIDE, columns, -1)})
    # The class token comes before the patches.
    return Patches(*(tokens[0, 1:].reshape(rows, columns, -1) for tokens in layers))
