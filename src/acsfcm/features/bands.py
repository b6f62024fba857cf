"""The bands that `--bands` chooses: a file's own, by name or number, or the stains of a colour picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from acsfcm.core.errors import UsageError
from acsfcm.core.image import Frame, Image
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans
from acsfcm.features.levels import full_scale

_COLOURS = ("red", "green", "blue")
# Optical densities in red, green and blue (Ruifrok and Johnston, 2001), as in `skimage.color.rgb2hed`.
_STAINS = {"hematoxylin": (0.65, 0.70, 0.29), "eosin": (0.07, 0.99, 0.11), "dab": (0.27, 0.57, 0.78)}
_FULL_DENSITY = 3.0  # of a stain, in natural logarithms; it is shown as white
_BLOCK_PIXELS = 1 << 16


def band_names(image: Image) -> tuple[str, ...]:
    """Those of its own bands, which may be "", and then those of a colour picture's stains."""
    return (*_COLOURS, *_STAINS) if image.is_color else image.band_names or ("",) * image.bands


def _listed(image: Image) -> str:
    names = band_names(image)
    own = enumerate(names[: image.bands], 1)
    numbered = [f"{number} ({name})" if name else str(number) for number, name in own]
    return ", ".join([*numbered, *names[image.bands :]])


@dataclass(frozen=True)
class BandChoice:
    """Takes these bands from any window of an image. The more there is of a stain, the brighter it is."""

    indices: tuple[int, ...]
    """Those past the image's own bands are stains."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, image: Image, wanted: Sequence[int | str]) -> "BandChoice":
        names = band_names(image)
        indices = []
        for band in wanted:
            spelled = str(band).casefold().replace("haem", "hem")
            found = [index for index, name in enumerate(names) if name.casefold() == spelled]
            if isinstance(band, int) and 1 <= band <= image.bands:
                found = [band - 1]
            if len(found) != 1 or found[0] in indices:
                fault = "is no band of this image" if not found else "does not name one more band"
                raise UsageError(f"--bands {band} {fault}. It has {_listed(image)}.")
            indices += found
        return cls(tuple(indices), tuple(names[index] or f"band {index + 1}" for index in indices))

    def __call__(self, image: Image, frame: Frame | None = None, threads: int | None = 1) -> Image:
        values, white = image.pixels.reshape(-1, image.bands), full_scale(image) or 1.0
        chosen = np.empty((len(values), len(self.indices)), values.dtype)
        unmixing = (np.linalg.inv(list(_STAINS.values())) * (-white / _FULL_DENSITY)).astype(np.float32)

        def fill(rows: slice) -> None:
            bands = values[rows]
            if max(self.indices) >= image.bands:
                stains = np.log(np.maximum(bands / np.float32(white), 1e-6)) @ unmixing
                bands = np.hstack([bands, stains.clip(0, white) + 0.5 * (values.dtype.kind != "f")])
            chosen[rows] = bands[:, self.indices]

        map_threads(fill, spans(len(values), _BLOCK_PIXELS), threads)
        pixels = chosen.reshape(*image.shape, -1)
        return replace(image, pixels=pixels, is_color=self.names == _COLOURS, band_names=self.names)


def in_bands(image: Image, wanted: Sequence[int | str] | None) -> Image:
    return BandChoice.of(image, wanted)(image) if wanted else image


def refuse_to_blend_markers(image: Image) -> None:
    """A microscope's channels show different things. A map's bands show the same ground."""
    if image.bands > 1 and not (image.is_color or image.georeference):
        raise UsageError(
            f"Which channels hold the objects? Give --bands one or more of {_listed(image)}. "
            "All of them are measured."
        )
