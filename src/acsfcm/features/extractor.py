"""How pixels become feature vectors.

Whatever is measured on a whole image or folder is stored in the extractor. A pixel's features then
depend only on the extractor and on pixels within its `halo`, which makes saved models and tiles exact.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.features import smoothing, texture
from acsfcm.features.colour import IN_STORED_UNITS, NEEDS_RGB, colour_names, colour_planes
from acsfcm.features.levels import Levels, Planes, full_scale, measure_levels
from acsfcm.features.sampling import Excerpt, Frame
from acsfcm.image import Image, Window
from acsfcm.settings import Settings
from acsfcm.threads import spans

_BLOCK_VALUES = 3 << 17  # pixels × bands worked on at once; with fewer, threads queue for the GIL
_BLOCK_RESULTS = 8  # values a pixel that a block of that size may produce
_TILE = 128
_MEASURED_PIXELS = 8192


def halo_of(smooth: object, textured: object) -> int:
    """How far away a pixel can be and still bear on another's features."""
    return (smoothing.HALO if smooth else 0) + (texture.HALO if textured else 0)


def sampling_margin(settings: Settings) -> int:
    """How much of their surroundings the pixels that classes are fitted on must bring along."""
    return (smoothing.NEAR_HALO if settings.smooth else 0) + (texture.HALO if settings.texture else 0)


def row_windows(picture: Image, results: int = 1) -> list[Window]:
    """Blocks for work that gives so many `results` for each pixel."""
    height, width = picture.shape
    pixels = max(_BLOCK_VALUES // picture.bands * _BLOCK_RESULTS // max(results, _BLOCK_RESULTS), 2048)
    return [
        (rows, columns) for rows in spans(height, max(pixels // width, 1)) for columns in spans(width, pixels)
    ]


@dataclass(frozen=True)
class FeatureExtractor:
    color: str
    bands: int
    full_scale: float | None
    """Of the pictures that it was measured on: 255 for 8 bits, None for floats."""
    levels: Levels
    position_scale: float = 0.0
    noise: smoothing.Noise | None = None
    texture: float = 0.0

    @property
    def halo(self) -> int:
        return halo_of(self.noise, self.texture)

    @property
    def colour_count(self) -> int:
        return len(colour_names(self.color, self.bands))

    @property
    def names(self) -> list[str]:
        extras = (texture.NAMES if self.texture else []) + (["x", "y"] if self.position_scale else [])
        return colour_names(self.color, self.bands) + extras

    @property
    def unit(self) -> float:
        """What a feature difference of 1 is in the colour space's own units."""
        return self.levels.high - self.levels.low if self.color in IN_STORED_UNITS else 1.0

    def origin(self, features: int) -> NDArray[np.float64]:
        """What features of 0 are in the colour space's own units."""
        return np.where(
            np.arange(features) < self.colour_count, self.levels.low * (self.color in IN_STORED_UNITS), 0.0
        )

    def levels_for(self, picture: Image) -> Levels:
        """The levels of this picture, or an error that says why the extractor does not fit it."""
        is_plain = self.color != "bands" and {self.bands, picture.bands} <= {1, 3}
        if picture.bands != self.bands and not is_plain:
            raise AcsfcmError(
                f"The classes were fitted on {self.bands} band(s), and this image has {picture.bands}."
            )
        scale = full_scale(picture)
        if scale == self.full_scale:
            return self.levels
        if scale and self.color != "bands" and self.levels == Levels(0, self.full_scale or 0):
            return Levels(0.0, scale)
        depths = (
            f"{int(most).bit_length()}-bit" if most else "floating-point or signed"
            for most in (self.full_scale, scale)
        )
        raise AcsfcmError("The classes were fitted on {} values, and this image has {} ones.".format(*depths))

    def windows(self, picture: Image, results: int = 1) -> list[Window]:
        """Blocks that cover the picture, sized for `features`."""
        if not self.halo:
            return row_windows(picture, results)
        height, width = picture.shape
        return [
            (rows, columns)
            for rows in spans(height, max(_TILE, _TILE**2 // width))
            for columns in spans(width, _TILE)
        ]

    def features(self, picture: Image, window: Window, frame: Frame | None = None) -> Planes:
        """(features, pixels) for a window of the picture. Position is added if `frame` is given."""
        rows, columns = window
        if self.halo:
            planes = self._with_surroundings(picture, window)
        else:
            planes = self.colours(picture.pixels[window], picture)
        if not (self.position_scale and frame):
            return planes
        places = frame.places(
            np.arange(rows.start, rows.stop)[:, None], np.arange(columns.start, columns.stop)
        )
        return self.with_places(planes, places.reshape(2, -1))

    def colours(self, values: NDArray[np.generic], picture: Image) -> Planes:
        return colour_planes(values, self.color, self.levels_for(picture), picture.is_color)

    def with_places(self, planes: Planes, places: NDArray[np.float32]) -> Planes:
        return np.vstack([planes, places * np.float32(self.position_scale)])

    def _with_surroundings(self, picture: Image, window: Window) -> Planes:
        halo = self.halo
        wide = tuple(slice(max(axis.start - halo, 0), axis.stop + halo) for axis in window)
        values = picture.pixels[wide]
        shape = tuple(axis.stop - axis.start + 2 * halo for axis in window)
        top, left = (max(halo - axis.start, 0) for axis in window)
        inside = np.s_[..., top : top + values.shape[0], left : left + values.shape[1]]
        valid, padded = np.zeros(shape, np.float32), np.zeros((self.colour_count, *shape), np.float32)
        valid[inside] = 1 if picture.valid is None else picture.valid[wide]
        padded[inside] = self.colours(values, picture).reshape(-1, *values.shape[:2])
        planes = padded if picture.valid is None else padded * valid
        if self.noise:
            planes = smoothing.smooth(planes, valid, self.noise)
        if self.texture:
            planes = texture.with_texture(planes, smoothing.trimmed(valid, planes.shape), self.texture)
        return planes.reshape(len(planes), -1)


def _default_space(picture: Image, values: list[NDArray[np.generic]]) -> str:
    if any(part.shape[1] == 3 and (part != part[:, :1]).any() for part in values) and picture.is_color:
        return "lab"
    # A grey picture that was saved as RGB gives what the grey file would.
    return "gray" if picture.is_color else "bands"


def ring_colours(extractor: FeatureExtractor, excerpts: list[Excerpt]) -> Planes:
    """(features, count, 9) colours of the excerpts' neighbourhoods."""
    return np.hstack([extractor.colours(part.rings, part.picture) for part in excerpts]).reshape(
        extractor.colour_count, -1, 9
    )


def measure_extractor(excerpts: list[Excerpt], settings: Settings) -> FeatureExtractor:
    """The extractor that the settings ask for. A colour picture leads, if there is one."""
    lead = next((part.picture for part in excerpts if part.picture.is_color), excerpts[0].picture)
    values = [part.values(max(_MEASURED_PIXELS // len(excerpts), 16)) for part in excerpts]
    color = settings.color or _default_space(lead, values)
    if color == "gray" and not settings.color:
        color = _default_space(lead, [part.values(1 << 30) for part in excerpts])
    if color in NEEDS_RGB and lead.bands not in (1, 3):
        raise AcsfcmError(
            f"--color {color} needs a colour picture, and this one has {lead.bands} bands. Use bands or gray."
        )
    alike = [
        part.ravel()
        for part, excerpt in zip(values, excerpts, strict=True)
        if full_scale(excerpt.picture) == full_scale(lead)
    ]
    levels = measure_levels(lead, np.concatenate(alike), as_colour=color != "bands")
    extractor = FeatureExtractor(color, lead.bands, full_scale(lead), levels, texture=settings.texture or 0.0)
    if not (settings.spatial or settings.smooth):
        return extractor
    colours = np.hstack(
        [extractor.colours(part, excerpt.picture) for part, excerpt in zip(values, excerpts, strict=True)]
    )
    spread = float(np.sqrt(colours.var(axis=1, dtype=np.float64).sum()))
    noise = (
        smoothing.measure_noise(ring_colours(extractor, excerpts), spread, settings.smooth)
        if settings.smooth
        else None
    )
    return replace(extractor, position_scale=(settings.spatial or 0.0) * spread, noise=noise)
