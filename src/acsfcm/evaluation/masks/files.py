"""Read masks from image files, PIL images, `.npy` and `.mat`."""

from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.colors import color_labels
from acsfcm.evaluation.masks.stored import Stored, from_array, from_samples, whole_numbers
from acsfcm.io.formats.decoded import Frame
from acsfcm.io.formats.detect import format_of, open_file, reader_for
from acsfcm.io.manifest import SOFTWARE
from acsfcm.limits import MAX_MEGAPIXELS


def check_size(pixels: int) -> None:
    if not 0 < pixels <= MAX_MEGAPIXELS * 1e6:
        raise AcsfcmError(f"a mask has at most {MAX_MEGAPIXELS} megapixels, but this has {pixels / 1e6:.6g}")


def _from_frames(frames: list[Frame], suffix: str, **facts: Any) -> Stored:
    """Profiles and no-data values are left alone: a mask's values are names, not measurements."""
    meaning = frames[0].meaning
    samples = np.stack([frame.samples for frame in frames])
    if meaning.palette is not None:
        palette = color_labels(meaning.palette[:, :3])
        return Stored((whole_numbers(samples[..., 0]),), f"palette {suffix}", palette=palette, **facts)
    if meaning.model not in ("bands", "inverted", "rgb"):
        raise AcsfcmError(f"its colours are {meaning.model}; save the mask as grey, palette or RGB")
    if samples.dtype == bool:
        white = samples[..., 0] ^ (meaning.model == "inverted")
        return Stored((whole_numbers(white),), f"1-bit {suffix}", bilevel=True, **facts)
    if meaning.alpha is None:
        return from_samples(samples, None, suffix, **facts)
    alpha = samples[..., meaning.alpha]
    clear = alpha <= alpha.max() // 2  # a soft edge is split down its middle
    return from_samples(np.delete(samples, meaning.alpha, axis=-1), clear, suffix, **facts)


def _header(file: IO[bytes], kind: str, reader: Any) -> tuple[str, bool]:
    """The program that wrote the file, and whether it is a 1-bit PNG, which decodes as 0 and 255."""
    if kind == "TIFF":
        return reader.first.software, False
    if kind != "PNG":
        return "", False
    from PIL.PngImagePlugin import PngImageFile

    file.seek(0)
    image = PngImageFile(file)
    return image.info.get("Software", ""), image.mode == "1"


def read_image(path: Path) -> Stored:
    with open_file(path) as file:
        kind = format_of(file)
        reader = reader_for(file)
        check_size(reader.pixels)
        decoded = reader.decode(1)
        software, is_bilevel = _header(file, kind, reader)
    if decoded.notes:
        raise AcsfcmError("it holds several images that are not one stack; save the mask alone")
    frames = decoded.frames
    if is_bilevel:
        frames = [frame._replace(samples=frame.samples != 0) for frame in frames]
    return _from_frames(frames, kind, jpeg=kind == "JPEG", ours=software == SOFTWARE)


def from_pil_image(image: Any) -> Stored:
    from acsfcm.io.formats.pillow import decode_pil_image

    if image.mode == "1":
        return from_array(image, "1-bit image")
    frames = decode_pil_image(image).frames
    ours = image.info.get("Software") == SOFTWARE
    return _from_frames(frames, "image", jpeg=image.format == "JPEG", ours=ours)


def read_npy(path: Path) -> Stored:
    with open_file(path) as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise AcsfcmError(f"not a .npy file of plain numbers ({error})") from error
    return from_array(array, ".npy")


def read_mat(path: Path) -> Stored:
    """BSDS `groundTruth` (one layer a person), BSDS `segs` (one a scale), or a file's only array."""
    from scipy.io import loadmat

    with open_file(path) as file:
        try:
            content = loadmat(file)
        except NotImplementedError as error:
            raise AcsfcmError("MATLAB's v7.3 format cannot be read; save it with '-v7'") from error
    variables = {name: value for name, value in content.items() if not name.startswith("__")}
    if "groundTruth" in variables:
        cells = variables["groundTruth"].ravel()
        arrays = [np.ravel(person)["Segmentation"][0] for person in cells]
    elif "segs" in variables and variables["segs"].dtype == object:
        arrays = list(variables["segs"].ravel())
    elif len(variables) == 1 and "ucm2" not in variables:
        return from_array(variables.popitem()[1], ".mat")
    else:
        raise AcsfcmError(f"expected groundTruth, segs or one array of labels, but found {list(variables)}")
    if not arrays:
        raise AcsfcmError("it holds no segmentation")
    layers = [from_array(array, "BSDS .mat") for array in arrays]
    return replace(layers[0], layers=tuple(layer.layers[0] for layer in layers))
