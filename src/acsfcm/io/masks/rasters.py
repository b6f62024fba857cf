"""Read masks that are pixels: image files, NIfTI, PIL images, arrays, `.npy` and `.mat`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.images.decoded import Decoded, Meaning, StoredPage
from acsfcm.io.images.interpret import in_any_band, opacity_of
from acsfcm.io.images.read import open_file
from acsfcm.io.manifest import SOFTWARE
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.stored import LARGEST_CLASS_NUMBER, Grid, Labels, Stored, narrowed
from acsfcm.io.palette import NO_DATA, TRANSPARENT, color_labels

_TIFFFILE, _ARRAY = "tifffile.py", "array"


def _whole_numbers(array: NDArray[Any], options: MaskOptions) -> tuple[Labels, bool]:
    """Also returns whether they were probabilities."""
    if array.dtype.kind not in "buif":
        raise AcsfcmError(f"labels must be numbers, not {array.dtype}")
    if array.dtype.kind != "f":
        return narrowed(array), False
    if np.abs(array - np.rint(array)).max() < 1e-4:
        return narrowed(np.rint(array)), False
    if array.min() < -0.25 or array.max() > 1.25:  # smooth resizing overshoots a little
        raise AcsfcmError(
            "it holds fractions beyond 0 to 1; round them if they are labels, or else scale them"
        )
    levels = np.rint(array.clip(0, 1) * 255).astype(np.uint8)
    # matplotlib and torchvision divide a mask by 255 as they read it.
    is_divided = np.abs(array * 255 - levels).max() < 1e-3
    if is_divided or (array.min() == 0 and len(np.unique(array)) < 4):  # or three levels, such as 0, 0.5, 1
        return levels, False
    return np.where(array > options.cut, np.uint8(255), np.uint8(0)), True


def _are_slices(samples: NDArray[Any], decoded: Decoded, options: MaskOptions) -> bool:
    """tifffile and arrays leave it open whether three or four planes are colours or a stack."""
    is_open = decoded.software == _TIFFFILE or decoded.format == _ARRAY
    if not is_open or samples.shape[2] not in (3, 4) or options.channel_axis != "auto":
        return False
    planes_first = decoded.format != _ARRAY and samples.strides[2] > samples.strides[0]
    are_numbers = samples[samples != 255].max(initial=0) in range(1, LARGEST_CLASS_NUMBER + 1)
    if planes_first and (are_numbers or samples.dtype != np.uint8):
        return True
    if planes_first or (are_numbers and samples[..., 1:3].any() and np.diff(samples[..., :3]).any()):
        raise AcsfcmError(
            f"its {samples.shape[2]} planes could be colours or the slices of a stack; "
            f"pass --channel-axis none for a stack, or --channel-axis {0 if planes_first else 2} for colours"
        )
    return False


def from_decoded(decoded: Decoded, options: MaskOptions) -> Stored:
    """Colour profiles and inverting tables are left aside: a mask's values are names, not light."""
    if decoded.is_partial:
        raise AcsfcmError("it holds several images that are not one stack; save the mask alone")
    frames, (first, meaning, _) = decoded.frames, decoded.frames[0]
    if len(frames) == 1 and _are_slices(first, decoded, options):
        meaning = Meaning(nodata=meaning.nodata)
        frames = [StoredPage(first[..., [page]], meaning) for page in range(first.shape[2])]
    if meaning.model not in ("bands", "inverted", "rgb", "palette"):
        raise AcsfcmError(f"its colours are {meaning.model}; save the mask as grey, palette or RGB")
    samples = np.stack([frame.samples for frame in frames])
    missing = np.stack([np.zeros(f.samples.shape[:2], bool) if f.valid is None else ~f.valid for f in frames])
    if meaning.bits == 1:
        samples = samples != 0
    if samples.dtype == bool and meaning.model == "inverted" and not meaning.from_booleans:
        samples = ~samples  # one bit has no value to go by but its colour
    if meaning.alpha is not None:
        samples = np.delete(samples, meaning.alpha, axis=-1)
    if samples.shape[-1] not in (1, 3):
        raise AcsfcmError(f"it has {samples.shape[-1]} bands, but a mask has one band or three colours")
    void = set()
    if meaning.nodata is not None and (is_nodata := (samples == meaning.nodata).all(axis=-1)).any():
        # It keeps its number where it has one, so that --ignore none can make it a class again.
        has_number = meaning.nodata % 1 == 0 and abs(meaning.nodata) < 2**31 and not options.is_selection
        void = {int(meaning.nodata)} if has_number else set()
        missing = missing & ~is_nodata if void else missing | is_nodata
    if samples.dtype.kind == "f":
        missing |= ~(np.abs(samples) < 1e30).all(axis=-1)
        samples[missing] = 0
    is_picture = len(frames) == 1 and samples.dtype == np.uint8 and decoded.format not in (_ARRAY, "NIfTI")
    is_exact = decoded.format == _ARRAY or (options.is_selection and not is_picture)
    is_exact &= meaning.alpha is None and meaning.palette is None
    if is_exact and options.is_selection:
        samples = (samples != 0).any(axis=-1, keepdims=True)
    # Fractions are no labels, and a threshold says that the values are shades.
    is_exact &= options.threshold is None and (samples.dtype.kind != "f" or not (samples % 1).any())
    samples, was_soft = _whole_numbers(samples, options)

    palette = None if meaning.palette is None else color_labels(meaning.palette[:, :3])
    colored = samples.shape[-1] == 3 and bool((samples[..., 1:] != samples[..., :-1]).any())
    if colored and samples.dtype not in (np.uint8, np.uint16):
        raise AcsfcmError("its colours are neither 8-bit nor 16-bit")
    labels = color_labels(samples >> 8 if samples.itemsize == 2 else samples) if colored else samples[..., 0]
    if palette is not None and palette.max() < 256 and (decoded.format == "GIF" or not (palette % 255).any()):
        labels, palette = narrowed(palette[labels]), None  # such a palette is only a way to store greys
    kind = "palette" if palette is not None else "colour-coded" if colored else "grey"
    if (opacity := opacity_of(np.concatenate([frame.samples for frame in frames]), meaning)) is not None:
        clear = opacity.reshape(labels.shape) <= options.cut * opacity.max()
        if palette is not None:
            palette[labels[clear]] = TRANSPARENT
        elif clear.any():
            labels, colored = np.where(clear, np.int32(TRANSPARENT), labels), True
    if missing.any():
        labels, palette = np.where(missing, np.int32(NO_DATA), labels), None  # which has no entry for it
        void.add(NO_DATA)
    stored = Stored(
        np.ascontiguousarray(labels),
        f"{kind} {decoded.format or 'image'}",
        frozenset(void),
        colored,
        palette,
        lossy=decoded.lossy,
        is_exact=is_exact,
        grid=Grid(labels.shape, decoded.metadata.georeference, decoded.metadata.nifti),
        was_soft=was_soft,
        notes=(f"probabilities, cut at {options.cut:g}",) if was_soft else (),
    )
    return stored.as_ours({}) if decoded.software == SOFTWARE else stored


def from_array(image: Any, options: MaskOptions) -> Stored:
    """Two axes are one page. Three are a stack, unless the last holds 1, 3 or 4: colours, or one-hot."""
    array = np.ma.asarray(image)
    if array.ndim not in (2, 3) or not array.size:
        raise AcsfcmError(f"a mask has the shape ([pages,] height, width), not {array.shape}")
    options.check_size(array.size)
    if array.ndim == 3 and options.channel_axis == 0:
        array = array.transpose(1, 2, 0)
    bands = array.shape[2] if array.ndim == 3 and options.channel_axis != "none" else 0
    if bands in (3, 4) and np.isin(array, (0, 1)).all() and (array.sum(axis=2) == 1).all():
        array, bands = np.ma.asarray(array.argmax(axis=2)), 0
    pages = array[None] if bands in (1, 3, 4) else array.reshape(-1, *array.shape[-2:], 1)
    meaning = Meaning(alpha=3, opaque=max(array[..., 3].max(), 1)) if bands == 4 else Meaning()
    frames = [StoredPage(page.data, meaning, ~in_any_band(np.ma.getmaskarray(page))) for page in pages]
    return from_decoded(Decoded(frames, format=_ARRAY), options)


def read_npy(path: Path, options: MaskOptions) -> Stored:
    open_file(path).close()
    try:  # mapped, so that its size is checked before it is read
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise AcsfcmError(f"not a .npy file of plain numbers ({error})") from error
    return from_array(array, options)


def read_mat(path: Path, options: MaskOptions) -> Stored:
    """BSDS `groundTruth` (one layer a person), BSDS `segs` (one a scale), or a file's only array."""
    from scipy.io import loadmat

    with open_file(path) as file:
        try:
            variables = {name: value for name, value in loadmat(file).items() if not name.startswith("__")}
        except NotImplementedError as error:
            raise AcsfcmError("MATLAB's v7.3 format cannot be read; save it with '-v7'") from error
    if "groundTruth" in variables:
        arrays = [np.ravel(person)["Segmentation"][0] for person in variables["groundTruth"].ravel()]
    elif "segs" in variables and variables["segs"].dtype == object:
        arrays = list(variables["segs"].ravel())
    elif len(variables) == 1 and "ucm2" not in variables:
        return from_array(variables.popitem()[1], options)
    else:
        raise AcsfcmError(f"expected groundTruth, segs or one array of labels, but found {list(variables)}")
    if not arrays:
        raise AcsfcmError("it holds no segmentation")
    first, *others = (from_array(array, options) for array in arrays)
    return replace(first, others=tuple(other.labels for other in others), kind="BSDS .mat", is_exact=True)
