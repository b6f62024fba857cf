"""Outputs with one value a pixel: masks, flat colours, uncertainty, memberships and objects."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import UsageError
from acsfcm.core.output_table import Target
from acsfcm.features.unmixing import InkExtractor
from acsfcm.features.value_range import to_screen
from acsfcm.io.images.write import Raster, encode_tile, raster_suffix, write_tiles
from acsfcm.io.palette import label_colours
from acsfcm.methods.result import Segmentation

_GLOW = np.array([(0, 0, 4), (66, 10, 104), (147, 38, 103), (221, 81, 58), (252, 165, 10), (252, 255, 164)])
UNCERTAINTY_COLOURS = np.stack(
    [np.interp(np.linspace(0, 5, 256), range(6), part) for part in _GLOW.T], axis=1
).astype(np.uint8)


def write_mask(result: Segmentation, target: Target) -> None:
    target.save(Raster([page.labels for page in result.pages], label_colours(result.count), is_mask=True))


def mean_colours(result: Segmentation) -> NDArray[np.uint8]:
    """(count + 1, 3), with black for "left out". In flat artwork each is exactly its ink."""
    colours, model = to_screen(result.tally.means, result.levels), result.model
    if model and isinstance(model.features, InkExtractor) and result.source.pixels.dtype == np.uint8:
        inks = model.features.inks.colours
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


def write_flat(result: Segmentation, target: Target) -> None:
    target.save(flat_raster(result))


def flat_raster(result: Segmentation) -> Raster:
    colours, source = mean_colours(result), result.source
    if source.alpha is not None or result.tally.pixels[0]:
        return Raster(
            [painted(colours, page.labels, page.picture.alpha) for page in result.pages], is_color=True
        )
    if result.count > 255 or raster_suffix(source) == ".nii.gz":  # these have no palette
        return Raster([colours[page.labels] for page in result.pages], is_color=True)
    return Raster([page.labels for page in result.pages], colours)


def write_uncertainty(result: Segmentation, target: Target) -> None:
    target.save(uncertainty(result))


def uncertainty(result: Segmentation) -> Raster:
    """0 where one label has all the membership, 255 where it has only an equal share."""
    pages = []
    for page, (largest,) in zip(result.pages, result.membership_planes("largest"), strict=True):
        np.subtract(1, largest, out=largest)
        largest *= 255 / (1 - 1 / max(result.count, 2))
        pages.append(largest.clip(0, 255, out=largest).astype(np.uint8) * (page.labels > 0))
    return Raster(pages, UNCERTAINTY_COLOURS)


def write_memberships(result: Segmentation, target: Target) -> None:
    names = tuple(result.findings.names.get(label, f"label {label}") for label in range(1, result.count + 1))
    target.save(Raster(np.moveaxis(result.membership_planes(), 1, -1), band_names=names))


def write_binary(result: Segmentation, target: Target) -> None:
    target.save(Raster([(page.labels == target.label) * np.uint8(255) for page in result.pages]))


def write_objects(result: Segmentation, target: Target) -> None:
    objects = result.objects
    assert objects
    raster = Raster(objects.numbers.reshape(len(result.pages), *result.pages[0].labels.shape))
    if result.overview_step is None:
        target.save(raster)
        return
    side = objects.blocks.side
    tiles = (encode_tile(numbers, (side, side)) for _, _, numbers in objects.blocks.numbers())
    size = math.prod(result.shape) * objects.numbers.itemsize
    write_tiles(target.path, raster, result.source, result.shape, (side, side), tiles, size)


def write_ids(result: Segmentation, target: Target) -> None:
    """Plain grey. Left-out pixels are void: 255, or the highest value that is no class's number."""
    if not (numbers := result.findings.ids):
        raise UsageError(
            "--save ids writes the examples' own numbers: add --examples, or a --model made with it."
        )
    dtype = np.min_scalar_type(max(*numbers.values(), len(numbers)))
    void = next(value for value in range(np.iinfo(dtype).max, -1, -1) if value not in numbers.values())
    table = np.array([numbers.get(label, void) for label in range(result.count + 1)], dtype)
    target.save(Raster([table[page.labels] for page in result.pages]))


def write_corrected(result: Segmentation, target: Target) -> None:
    image, model = result.findings.prepared, result.model
    if image is None or not (result.findings.settings.shading or (model and model.features.shading)):
        raise UsageError("--save corrected goes with --shading.")
    pages = [page.pixels if image.bands > 1 else page.pixels[..., 0] for page in image.pages]
    target.save(Raster(pages, is_color=image.is_color, band_names=image.band_names))
