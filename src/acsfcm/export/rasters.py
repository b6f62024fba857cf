"""Outputs with one value a pixel: masks, flat colours, uncertainty, memberships and objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import UsageError
from acsfcm.features.display import to_screen
from acsfcm.features.unmixing import InkExtractor
from acsfcm.io.palette import label_colours
from acsfcm.io.write import Raster, raster_suffix
from acsfcm.methods.result import Segmentation

_GLOW = np.array([(0, 0, 4), (66, 10, 104), (147, 38, 103), (221, 81, 58), (252, 165, 10), (252, 255, 164)])
UNCERTAINTY_COLOURS = np.stack(
    [np.interp(np.linspace(0, 5, 256), range(6), part) for part in _GLOW.T], axis=1
).astype(np.uint8)


def mask(result: Segmentation) -> Raster:
    return Raster([page.labels for page in result.pages], label_colours(result.count), is_mask=True)


def mean_colours(result: Segmentation) -> NDArray[np.uint8]:
    """(count + 1, 3), with black for "left out". In flat artwork each is exactly its ink."""
    colours, model = to_screen(result.tally.means, result.levels), result.model
    if model and isinstance(model.extractor, InkExtractor) and result.source.pixels.dtype == np.uint8:
        inks = model.extractor.inks.colours
        if len(inks) == len(set(model.labels)) == len(model.labels):  # unless some were merged or removed
            colours[list(model.labels)] = inks
    colours[0] = 0
    return colours


def painted(colours: NDArray[np.uint8], labels: NDArray[Any], alpha: NDArray[Any] | None) -> NDArray[Any]:
    """RGBA: each label in its colour, as opaque as the input is there. Left-out pixels are transparent."""
    table = np.pad(colours, ((0, 0), (0, 1)), constant_values=255)
    table[0] = 0
    pixels = table.view(np.uint32)[labels].view(np.uint8)
    if alpha is not None:
        np.minimum(pixels[..., 3], alpha, out=pixels[..., 3])
    return pixels


def flat(result: Segmentation) -> Raster:
    colours, source = mean_colours(result), result.source
    if source.alpha is not None or result.tally.pixels[0]:
        return Raster(
            [painted(colours, page.labels, page.picture.alpha) for page in result.pages], is_color=True
        )
    if result.count > 255 or raster_suffix(source) == ".nii.gz":  # these have no palette
        return Raster([colours[page.labels] for page in result.pages], is_color=True)
    return Raster([page.labels for page in result.pages], colours)


def uncertainty(result: Segmentation) -> Raster:
    """0 where one label has all the membership, 255 where it has only an equal share."""
    doubts = []
    for page, (largest,) in zip(result.pages, result.membership_planes("largest"), strict=True):
        np.subtract(1, largest, out=largest)
        largest *= 255 / (1 - 1 / max(result.count, 2))
        doubts.append(largest.clip(0, 255, out=largest).astype(np.uint8) * (page.labels > 0))
    return Raster(doubts, UNCERTAINTY_COLOURS)


def memberships(result: Segmentation) -> Raster:
    names = tuple(result.findings.names.get(label, f"label {label}") for label in range(1, result.count + 1))
    return Raster(np.moveaxis(result.membership_planes(), 1, -1), band_names=names)


def binary(result: Segmentation, label: int) -> Raster:
    return Raster([(page.labels == label) * np.uint8(255) for page in result.pages])


def objects(result: Segmentation) -> Raster:
    assert result.objects
    return Raster(result.objects.numbers.reshape(len(result.pages), *result.pages[0].labels.shape))


def ids(result: Segmentation) -> Raster:
    """Plain grey. Left-out pixels are void: 255, or the highest value that is no class's number."""
    if not (result.model and result.model.taught):
        raise UsageError(
            "--save ids writes the examples' own numbers: add --examples, or a --model made with it."
        )
    numbers = result.model.taught.ids
    dtype = np.min_scalar_type(max(*numbers.values(), len(numbers)))
    void = next(value for value in range(np.iinfo(dtype).max, -1, -1) if value not in numbers.values())
    table = np.array([numbers.get(label, void) for label in range(result.count + 1)], dtype)
    return Raster([table[page.labels] for page in result.pages])
