"""The pretrained vision model behind `--deep`. PyTorch is imported only when it is used."""

import os
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acsfcm.errors import AcsfcmError

DEFAULT_MODEL = "facebook/dinov2-small"
PATCHES = 800  # what the model sees, whatever the photo's size

_LAYERS = (6, 9, 12)
_BUILD = ("dinov2", 384, 12)  # type, width and depth of the model that our weights were fitted to
_MEAN, _SPREAD = np.array([(123.675, 116.28, 103.53), (58.395, 57.12, 57.375)], np.float32)  # ImageNet's
_running = threading.Lock()  # PyTorch's thread count is one setting for the whole process


class Patches(NamedTuple):
    """(rows, columns, features) grids of unit vectors."""

    surfaces: NDArray[np.float32]
    """From half-way through the model."""
    parts: NDArray[np.float32]
    """From three quarters of the way through the model, where an object's parts still differ."""
    things: NDArray[np.float32]
    """From its last layer."""


def model_name(given: Any) -> str:
    return DEFAULT_MODEL if given is None else os.fspath(given)


def require_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise AcsfcmError(
            '--deep needs PyTorch and transformers. In the acsfcm checkout, run: pip install ".[deep]"'
        )


def _pretrained(name: str) -> Any:
    import torch
    import transformers

    safely = {"trust_remote_code": False, "use_safetensors": True, "dtype": torch.float32}
    transformers.utils.logging.disable_progress_bar()
    # A model that is already here needs no word with the hub, which offline is a long wait.
    with suppress(OSError):
        return transformers.AutoModel.from_pretrained(name, local_files_only=True, **safely)
    transformers.utils.logging.enable_progress_bar()
    return transformers.AutoModel.from_pretrained(name, **safely)


@cache
def _loaded(name: str) -> Any:
    """The model, or why it cannot be had: a batch must not ask the hub again for every image."""
    require_extra()
    import torch

    try:
        model = _pretrained(name)
    except Exception as error:  # the hub's client, transformers and safetensors each raise their own
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        if Path(name).is_dir():
            return (
                f"{name} is not a usable model folder; it needs config.json and model.safetensors. ({cause})"
            )
        return (
            f"The model {name} is not on this machine and could not be downloaded. "
            f"Go online and run this again, or run `hf download {name} --local-dir FOLDER` elsewhere "
            f"and pass --deep-model FOLDER. ({cause})"
        )
    if (
        tuple(getattr(model.config, key, None) for key in ("model_type", "hidden_size", "num_hidden_layers"))
        != _BUILD
    ):
        return f"--deep-model must be {DEFAULT_MODEL} or a copy of it, and {name} is another kind of model."
    return model.to(
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    ).eval()


def load_backbone(name: str) -> Any:
    if isinstance(model := _loaded(name), str):
        raise AcsfcmError(model)
    return model


def patch_features(rgb: NDArray[np.uint8], name: str, threads: int | None) -> Patches:
    with _running:
        model = load_backbone(name)
        import torch

        height, width, _ = rgb.shape
        rows = min(max(round((PATCHES * height / width) ** 0.5), 1), PATCHES)
        columns, side = round(PATCHES / rows), model.config.patch_size
        seen = np.asarray(
            Image.fromarray(rgb).resize((columns * side, rows * side), Image.Resampling.BICUBIC)
        )
        batch = torch.from_numpy((seen - _MEAN) / _SPREAD).permute(2, 0, 1)[None].to(model.device)
        usual_threads = torch.get_num_threads()
        torch.set_num_threads(threads or usual_threads)
        try:
            with torch.inference_mode():
                layers = model(batch, output_hidden_states=True).hidden_states
                # The class token comes before the patches.
                tokens = (model.layernorm(layers[index])[0, -rows * columns :] for index in _LAYERS)
                grids = [
                    torch.nn.functional.normalize(part, dim=1).reshape(rows, columns, -1) for part in tokens
                ]
        finally:
            torch.set_num_threads(usual_threads)
    return Patches(*(grid.cpu().numpy() for grid in grids))
