"""Open a pretrained network.

The package holds only its graphs, which the scripts in `training` write. On first use a graph is filled with
the published weights, quantised to eight bits and kept in the user's cache.
"""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.io.atomic import replacing
from acsfcm.networks import runtime
from acsfcm.networks.downloads import Checkpoint, Weights, from_folder, from_hub, from_hub_cache

GRAPHS = Path(__file__).with_name("graphs")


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
