"""How pixels become feature vectors.

Whatever is measured on a whole image or folder is stored in the extractor. A pixel's features then
depend only on that and on the pixels within its `halo`, which makes saved models and tiles exact.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_BANDS, AcsfcmError
from acsfcm.core.image import Frame, Image, voxel_steps
from acsfcm.core.json_fields import field, number, numbers, rows
from acsfcm.core.settings import DEFAULT_MODEL, OPTIONS, Settings
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, blocks, shape_of, shifted, spans, whole_window, widened
from acsfcm.features import smoothing, texture, value_range, volume
from acsfcm.features.colour import IN_STORED_UNITS, NEEDS_RGB, colour_names, colour_planes
from acsfcm.features.levels import TYPE_SCALES, Levels, Planes, full_scale, measure_levels
from acsfcm.features.sampling import PixelSample

_AXES = 24

_BLOCK_VALUES = 3 << 17  # pixels × bands worked on at once; with fewer, threads queue for the GIL
SMALL_PICTURE = 400_000  # pixels
_BLOCK_RESULTS = 8  # values a pixel that a block of that size may produce
_LEAST_TILE = 128
_VOLUME_TILE = 48, 40, 256
_SIXTEEN_BITS = 65535
_THOROUGH_PIXELS = 4e6  # up to here, smoothing takes its time
_MEASURED_PIXELS = 8192


@dataclass(frozen=True, eq=False)
class DeepBasis:
    model: str
    mean: NDArray[np.float64]
    axes: NDArray[np.float64]
    scale: float
    """Brings the components to the colour features' units."""

    @classmethod
    def fit(
        cls, model: str, parts: list[tuple[NDArray[np.floating], NDArray[np.float32]]], spread: float
    ) -> "DeepBasis":
        """From (vectors, weights) pairs, so that the components have this spread."""
        total = sum(float(weights.sum()) for _, weights in parts)
        mean = sum(weights.astype(np.float64) @ vectors for vectors, weights in parts) / total
        centred = ((vectors - mean) * np.sqrt(weights / total)[:, None] for vectors, weights in parts)
        variances, axes = np.linalg.eigh(sum(part.T @ part for part in centred))
        axes = axes[:, ::-1][:, :_AXES].T
        axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
        scale = spread / max(float(variances[-_AXES:].sum()), 1e-4) ** 0.5
        # Rounded, so that the saved model is short and is exactly what was used.
        return cls(model, np.round(mean, 6), np.round(axes, 5), float(f"{scale:.6g}"))

    def to_json(self) -> dict[str, Any]:
        """The model is named, and not its folder: every copy of the weights is the same."""
        return {
            "model": DEFAULT_MODEL,
            "scale": self.scale,
            "mean": self.mean.tolist(),
            "axes": self.axes.tolist(),
        }

    @classmethod
    def from_json(cls, stored: Any) -> "DeepBasis":
        if not isinstance(field(stored, "model"), str):
            raise AcsfcmError('"deep" needs a model name')
        mean = numbers(stored, "mean")
        return cls(stored["model"], mean, rows(stored, "axes", len(mean)), number(stored, "scale", 0))

    @property
    def names(self) -> list[str]:
        return [f"deep {number}" for number in range(1, len(self.axes) + 1)]

    def planes(self, vectors: NDArray[np.floating]) -> NDArray[np.float32]:
        """(count, features) vectors as (components, count) planes."""
        if vectors.shape[1] != len(self.mean):
            raise AcsfcmError(
                f"The classes were fitted on {self.model}, and --deep-model gives other features."
            )
        return (self.scale * self.axes @ (vectors - self.mean).T).astype(np.float32)


def halo_of(is_smoothed: object, is_textured: object, dimensions: int = 2) -> int:
    """How far away a pixel can be, at most, and still bear on another's features."""
    halos = (
        (smoothing.WIDEST_HALO, texture.HALO)
        if dimensions == 2
        else (volume.SMOOTHING_HALO, volume.TEXTURE_HALO)
    )
    return (halos[0] if is_smoothed else 0) + (halos[1] if is_textured else 0)


def sampling_margin(is_smoothed: object, is_textured: object, dimensions: int) -> int:
    """How much of their surroundings the pixels that classes are fitted on must bring along."""
    if is_smoothed and dimensions == 2:
        return smoothing.NEAR_HALO + halo_of(False, is_textured)
    return halo_of(is_smoothed, is_textured, dimensions)


def row_windows(picture: Image, results: int = 1) -> list[Window]:
    """Blocks for work that gives so many `results` for each pixel."""
    height, width = picture.shape
    pixels = max(_BLOCK_VALUES // picture.bands * _BLOCK_RESULTS // max(results, _BLOCK_RESULTS), 2048)
    if height * width < SMALL_PICTURE:
        pixels = min(pixels, SMALL_PICTURE // 10)  # no threads to feed, and these stay in the cache
    return blocks(picture.shape, (max(pixels // width, 1), pixels))


def _even_spans(length: int, step: int) -> list[slice]:
    """Of about this step, with no short one at the end."""
    return spans(length, math.ceil(length / max(round(length / step), 1)))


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
    dimensions: int = 2
    """3 if position and neighbours reach across a volume's pages."""
    shading: bool = False
    """Whether each image is flat-field corrected first."""
    deep: DeepBasis | None = None
    """Gives further features, which follow the pixel's own, from those of the pretrained model."""
    selection: tuple[int | str, ...] = ()
    """The bands that are chosen from each image first, by number or name. The other fields describe those."""

    scale_gap: ClassVar[float] = value_range.NARROW_GAP
    """Values that are this many times larger or smaller may be on another scale."""

    @property
    def format_version(self) -> int:
        """The oldest version of the model file that can hold it."""
        is_new = self.dimensions == 3 or self.shading or (self.noise and self.noise.is_brief)
        if self.selection:
            return 3
        return 2 if is_new or type(self) is not FeatureExtractor else 1

    def to_json(self) -> dict[str, Any]:
        """Its entries in a model file."""
        own = asdict(replace(self, deep=None))
        del own["deep"], own["shading"]
        if not self.selection:
            del own["selection"]
        return {"features": own, "shading": self.shading, "deep": self.deep and self.deep.to_json()}

    @classmethod
    def from_json(cls, document: dict[str, Any], **own: Any) -> Self:
        """`own` has the fields of a subclass."""
        stored = field(document, "features")
        color = OPTIONS["color"].checked('"color"', field(stored, "color"))
        bands = number(stored, "bands", 1, MAX_BANDS, whole=True)
        if color in NEEDS_RGB and bands not in (1, 3):
            raise AcsfcmError(f'"color" {color} does not go with {bands} bands')
        if not isinstance(shading := document.get("shading", False), bool):
            raise AcsfcmError('"shading" must be true or false')
        low = number(field(stored, "levels"), "low")
        noise, deep = field(stored, "noise"), field(document, "deep")
        return cls(
            color,
            bands,
            None if field(stored, "full_scale") is None else number(stored, "full_scale", 1),
            Levels(low, number(stored["levels"], "high", math.nextafter(low, math.inf))),
            number(stored, "position_scale", 0),
            None if noise is None else smoothing.Noise.from_json(noise, len(colour_names(color, bands))),
            number(stored, "texture", 0, 1000),
            number({"dimensions": 2} | stored, "dimensions", 2, 3, whole=True),
            shading,
            None if deep is None else DeepBasis.from_json(deep),
            OPTIONS["bands"].checked('"selection"', stored.get("selection", ())) or (),
            **own,
        )

    @property
    def all_names(self) -> list[str]:
        return self.names + (self.deep.names if self.deep else [])

    @property
    def halo(self) -> int:
        if self.noise and self.dimensions == 2:
            return self.noise.halo + halo_of(False, self.texture)
        return halo_of(self.noise, self.texture, self.dimensions)

    def halo_in(self, picture: Image) -> int:
        """The halo in this picture's pixels."""
        return self.halo

    @property
    def colour_count(self) -> int:
        return len(colour_names(self.color, self.bands))

    @property
    def names(self) -> list[str]:
        names = list(colour_names(self.color, self.bands))
        if self.texture:
            names += texture.NAMES if self.dimensions == 2 else volume.TEXTURE_NAMES
        if self.position_scale:
            names += ["x", "y", "z"][: self.dimensions]
        return names

    @property
    def unit(self) -> float:
        """What a feature difference of 1 is in the colour space's own units."""
        return self.levels.high - self.levels.low if self.color in IN_STORED_UNITS else 1.0

    def origin(self, features: int) -> NDArray[np.float64]:
        """What features of 0 are in the colour space's own units."""
        return np.where(
            np.arange(features) < self.colour_count, self.levels.low * (self.color in IN_STORED_UNITS), 0.0
        )

    @property
    def _keeps_data_range(self) -> bool:
        """Whether the levels are the range of the data, rather than black and white."""
        return self.color == "bands" or bool(self.levels.low)

    @property
    def _certain_white(self) -> float | None:
        """Full intensity in the pictures that it was measured on, unless they may hold fewer bits."""
        may_be_narrower = self.full_scale == _SIXTEEN_BITS and self.levels.high <= value_range.WIDEST_SENSOR
        return None if may_be_narrower else self.full_scale

    def levels_for(self, picture: Image) -> Levels:
        """The levels of this picture, or an error that says why the extractor does not fit it."""
        is_plain = self.color != "bands" and {self.bands, picture.bands} <= {1, 3}
        if picture.bands != self.bands and not is_plain:
            raise AcsfcmError(
                f"The classes were fitted on {self.bands} band(s), and this image has {picture.bands}."
            )
        scale, levels = full_scale(picture), self.levels
        is_same_type = self.full_scale == TYPE_SCALES.get(picture.pixels.dtype)
        if self._keeps_data_range:
            if scale == self.full_scale:
                return levels
            if (white := self._certain_white) and scale and (picture.white or not is_same_type):
                return Levels(levels.low * scale / white, levels.high * scale / white)
            if is_same_type:
                return levels
        elif picture.white and (is_same_type or levels.high == self.full_scale):
            return Levels(0.0, picture.white)
        elif scale == self.full_scale:
            return levels
        elif scale and levels.high == self.full_scale:
            return Levels(0.0, scale)  # `check_range` makes sure that the data use all of it
        depths = (
            f"{int(most).bit_length()}-bit" if most else "floating-point or signed"
            for most in (self.full_scale, scale)
        )
        raise AcsfcmError(
            "The classes were fitted on {} values, and this image has {} ones. ".format(*depths)
            + value_range.REMEDY
        )

    def is_range_in_doubt(self, picture: Image) -> bool:
        """Whether only the picture's values can tell if it is on the scale that was measured."""
        return not picture.white or (self._keeps_data_range and not self._certain_white)

    def check_range(self, samples: Sequence[PixelSample]) -> None:
        """Refuse the image that these were drawn from, if its values may be on another scale."""
        image = samples[0].image
        levels = self.levels_for(image)
        if not self.is_range_in_doubt(image):
            return
        values = [sample.values(max(_MEASURED_PIXELS // len(samples), 16)) for sample in samples]
        if image.white:
            value_range.check_suits_white(levels, values, image.white)
        elif full_scale(image) == self.full_scale:
            if measure_levels(image, np.concatenate(values), as_colour=self.color != "bands") != levels:
                value_range.check_same_scale(levels, values, self.scale_gap)
        elif image.pixels.dtype == np.uint16:
            value_range.check_uses_sixteen_bits(values)

    def windows(self, picture: Image, results: int = 1) -> list[Any]:
        """Blocks that cover the page or volume, sized for `features`."""
        if picture.is_stack:
            return blocks(picture.shape, _VOLUME_TILE)
        if not self.halo:
            return row_windows(picture, results)
        # Large blocks waste less on their halos, but a small picture should still give each thread some.
        height, width = picture.shape
        pixels = min(_BLOCK_VALUES // max(picture.bands, results // _BLOCK_RESULTS, 3), height * width // 4)
        pixels = max(pixels, _LEAST_TILE**2)
        across = _even_spans(width, math.isqrt(pixels))
        return list(product(_even_spans(height, pixels // across[0].stop), across))

    def of(self, picture: Image, window: tuple[slice, ...], frame: Frame | None = None) -> Planes:
        """(features, pixels) for a window of the page or volume. Position is added if `frame` is given."""
        if self.halo:
            planes = self._with_surroundings(picture, window)
        else:
            planes = self.colours(picture.pixels[window], picture)
        if not (self.position_scale and frame):
            return planes
        return self.with_places(planes, frame.places(*np.ogrid[window]).reshape(len(window), -1))

    def colours(self, values: NDArray[np.generic], picture: Image) -> Planes:
        return colour_planes(values, self.color, self.levels_for(picture), picture.is_color)

    def with_places(self, planes: Planes, places: NDArray[np.float32]) -> Planes:
        return np.vstack([planes, places * np.float32(self.position_scale)])

    def _with_surroundings(self, picture: Image, window: tuple[slice, ...]) -> Planes:
        planes, valid = self._padded_colours(picture, window)
        if picture.is_stack:
            if self.noise:
                planes = volume.smooth(planes, valid, self.noise, voxel_steps(picture))
            if self.texture:
                valid = smoothing.trimmed(valid, planes.shape[1:])
                planes = volume.with_texture(planes, valid, self.texture, voxel_steps(picture))
        else:
            if self.noise:
                planes = smoothing.smooth(planes, valid, self.noise)
            if self.texture:
                planes = texture.with_texture(
                    planes, smoothing.trimmed(valid, planes.shape[1:]), self.texture
                )
        return planes.reshape(len(planes), -1)

    def _padded_colours(self, picture: Image, window: tuple[slice, ...]) -> tuple[Planes, Planes]:
        """The window with its halo, and 1 where a pixel is valid. Outside the picture none is."""
        halo = self.halo
        wide = widened(window, halo, whole_window(picture.shape))
        values, inside = picture.pixels[wide], shifted(wide, [halo - axis.start for axis in window])
        shape = tuple(length + 2 * halo for length in shape_of(window))
        valid, padded = np.zeros(shape, np.float32), np.zeros((self.colour_count, *shape), np.float32)
        valid[inside] = 1 if picture.valid is None else picture.valid[wide]
        padded[:, *inside] = self.colours(values, picture).reshape(-1, *values.shape[:-1])
        return padded if picture.valid is None else padded * valid, valid


def feature_planes(
    extractor: FeatureExtractor,
    image: Image,
    frame: Frame | None,
    threads: int | None,
    pages: slice | None = None,
) -> Planes:
    """(features, *shape) for a whole page or volume, or for these pages of a volume."""
    first = pages.start if pages else 0
    part = replace(image, pixels=image.pixels[pages]) if pages else image
    count = len(extractor.names) - (extractor.dimensions if extractor.position_scale and not frame else 0)
    planes = np.empty((count, *part.shape), np.float32)

    def fill(window: tuple[slice, ...]) -> None:
        block = planes[:, *window]
        window = (slice(window[0].start + first, window[0].stop + first), *window[1:])
        block[...] = extractor.of(image, window, frame).reshape(block.shape)

    map_threads(fill, extractor.windows(part), threads)
    return planes


def _default_space(picture: Image, values: list[NDArray[np.generic]]) -> str:
    if picture.is_color and any(part.shape[1] == 3 and (part[:, 1:] != part[:, :1]).any() for part in values):
        return "lab"
    # A grey picture that was saved as RGB gives what the grey file would.
    return "gray" if picture.is_color else "bands"


def ring_colours(extractor: FeatureExtractor, samples: Sequence[PixelSample]) -> Planes:
    """(features, count, 9) colours of the samples' neighbourhoods."""
    colours = np.hstack([extractor.colours(sample.rings, sample.image) for sample in samples])
    return colours.reshape(extractor.colour_count, -1, 9)


def measure_extractor(samples: Sequence[PixelSample], settings: Settings) -> FeatureExtractor:
    """The extractor that the settings ask for. A colour picture of the usual depth leads, if there is one."""
    usual = Counter(full_scale(sample.image) for sample in samples).most_common(1)[0][0]
    images = [sample.image for sample in samples if full_scale(sample.image) == usual]
    lead = next((image for image in images if image.is_color), images[0])
    values = [sample.values(max(_MEASURED_PIXELS // len(samples), 16)) for sample in samples]
    color = settings.color or _default_space(lead, [part[::32] for part in values])
    if color == "gray" and not settings.color:
        color = _default_space(lead, [sample.values() for sample in samples])
    if color in NEEDS_RGB and lead.bands not in (1, 3):
        raise AcsfcmError(
            f"--color {color} needs a colour picture, and this one has {lead.bands} bands. Use bands or gray."
        )
    alike = [
        part.ravel()
        for part, sample in zip(values, samples, strict=True)
        if full_scale(sample.image) == full_scale(lead)
    ]
    levels = measure_levels(lead, np.concatenate(alike), as_colour=color != "bands")
    extractor = FeatureExtractor(color, lead.bands, full_scale(lead), levels, shading=bool(settings.shading))
    extractor = replace(extractor, selection=settings.bands or ())
    if not (settings.spatial or settings.smooth or settings.texture):
        return extractor
    colours = np.hstack(
        [extractor.colours(part, sample.image) for part, sample in zip(values, samples, strict=True)]
    )
    spread = float(np.sqrt(colours.var(axis=1, dtype=np.float64).sum()))
    noise = None
    if settings.smooth:
        noise = smoothing.measure_noise(ring_colours(extractor, samples), spread, settings.smooth)
        pixels = sum(sample.weight * len(sample) for sample in samples)
        noise = replace(noise, is_brief=pixels > _THOROUGH_PIXELS and samples[0].dimensions == 2)
    return replace(
        extractor,
        position_scale=(settings.spatial or 0.0) * spread,
        noise=noise,
        texture=settings.texture or 0.0,
        dimensions=samples[0].dimensions,
    )
