"""Every option of a segmentation, defined and checked once for the command line and for Python."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from acsfcm.core.errors import MAX_CLASSES, MAX_MEGAPIXELS, MAX_REGIONS, UsageError
from acsfcm.core.units import parse_diameter

Kind = Literal["regions", "classes", "subject"]
"""The three questions that can be asked of an image."""

Point = tuple[float, float]
Box = tuple[float, float, float, float]

FILE_OPTIONS = ("mask", "model", "trimap", "examples", "corrections")
"""Those that may name something that a run reads."""
READING_OPTIONS = ("mask", "channel_axis", "alpha", "white", "pixel_size", "max_megapixels")
"""Those that bear on what the image is."""
_KIND_NAMES: dict[Kind, str] = {"classes": "classes", "regions": "regions", "subject": "the subject"}
_COMPANIONS = {
    "unmarked": "examples",
    "class_field": "examples",
    "split": "objects",
    "diameter": "objects",
    "max_size": "objects",
}
"""Options that need another."""
SUBJECT, BACKGROUND = 1, 2  # the labels of a subject's result
DEFAULT_MODEL = "facebook/dinov2-small"


@dataclass(frozen=True)
class Option:
    """An option takes one of `words`, or a value of `type` within the bounds, or what `parse` accepts."""

    help: str
    type: Any = None
    low: float = 0
    high: float = math.inf
    is_low_excluded: bool = False
    words: tuple[str, ...] = ()
    parse: Callable[[str, Any], Any] | None = None
    """Given the option's name and a value, returns it in its standard form."""
    short: str | None = None
    long: str | None = None
    """The flag, where it is not the keyword."""
    metavar: str | None = None
    is_repeatable: bool = False
    group: str = ""
    """The heading that it stands under in the help."""
    only: Kind | None = None
    is_for_fitting: bool = False
    """Whether a saved model takes its place."""
    instead: str = ""
    """For an error: the option with a like name that may have been meant."""

    @property
    def accepts(self) -> str:
        """The values that Python takes, as a docstring lists them."""
        if self.metavar in ("FILE", "PATH"):
            return "path, or its content"
        if self.parse in (parse_labels, parse_bands):
            return "int or str, or a list of them"
        if self.parse:
            numbers = f"({self.metavar})".lower().replace(",", ", ")
            return f"list of {numbers}" if self.is_repeatable else numbers
        types = [self.type.__name__] if self.type else []
        return " or ".join([*types, *(f'"{word}"' for word in self.words)])

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value in self.words:
            return value
        if self.parse:
            return self.parse(name, value)
        if self.type is str:
            return value
        if self.type is bool and value in (True, False):
            return bool(value)
        if self.type in (int, float) and self._is_in_range(value):
            return self.type(value)
        raise UsageError(f"{name} must be {self._expected()}, not {value!r}. {self.instead}".strip())

    def _is_in_range(self, value: Any) -> bool:
        family: Any = numbers.Integral if self.type is int else numbers.Real
        if isinstance(value, bool) or not isinstance(value, family):
            return False
        if self.is_low_excluded and value == self.low:
            return False
        return self.low <= value <= self.high and value != math.inf

    def _expected(self) -> str:
        if self.type is bool:
            return "True or False"
        if self.type is None:
            return "one of " + ", ".join(self.words)
        number = "a whole number" if self.type is int else "a number"
        bounds = f"above {self.low:g}" if self.is_low_excluded else f"of at least {self.low:g}"
        if self.high < math.inf:
            bounds += f" and at most {self.high:g}"
        return " or ".join([f"{number} {bounds}", *self.words])


def _coordinates(name: str, value: Any, form: str) -> tuple[float, ...]:
    """From a sequence of numbers, or from text such as "310,120" or "(310, 120)"."""
    try:
        parts = value.strip("()[] ").split(",") if isinstance(value, str) else value
        found = tuple(float(part) for part in parts)
    except (TypeError, ValueError):
        found = ()
    if len(found) != len(form.split(",")) or not all(map(math.isfinite, found)):
        raise UsageError(f"{name} takes {form} in pixels, not {value!r}.")
    return tuple(int(part) if part.is_integer() else part for part in found)


def _several(name: str, value: Any, form: str) -> tuple[tuple[float, ...], ...] | None:
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if items and all(isinstance(part, numbers.Real) for part in items):  # one without its list
        items = [items]
    return tuple(_coordinates(name, item, form) for item in items) or None


parse_points = partial(_several, form="X,Y")
parse_boxes = partial(_several, form="X0,Y0,X1,Y1")


def _number_or_name(name: str, value: Any) -> int | str:
    if isinstance(value, str) and value.strip():
        return int(value) if value.strip().isdecimal() else value.strip()
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    raise UsageError(f"{name} must be a number or name, not {value!r}.")


def parse_labels(name: str, value: Any) -> tuple[int | str, ...] | None:
    """A number or a name, or a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_number_or_name(name, item) for item in items) or None


def parse_bands(name: str, value: Any) -> tuple[int | str, ...] | None:
    return parse_labels(name, value.split(",") if isinstance(value, str) else value)


def _option(help: str, type: type | None = None, *, default: Any = None, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(help, type, **details)})


_regions = partial(_option, group="What are the parts of this photo?", only="regions", is_for_fitting=True)
_classes = partial(
    _option, group="Which pixels look alike, or like my examples?", only="classes", is_for_fitting=True
)
_subject = partial(_option, group="Where is the thing that I want?", only="subject")
_measuring = partial(_option, group="Counting and measuring")
_deep = partial(_option, group="The pretrained model")
_reading = partial(_option, group="Reading")
_search = partial(_option, group="The search", is_for_fitting=True)


@dataclass(frozen=True)
class Settings:
    """None means "not given"."""

    regions: int | Literal["auto"] | None = _regions(
        "Cut the picture into N connected regions. The default is auto.",
        int,
        low=1,
        high=MAX_REGIONS,
        words=("auto",),
        short="-r",
    )
    detail: float | None = _regions(
        "Above 1 for more regions than auto finds, below 1 for fewer.", float, is_low_excluded=True, high=100
    )

    classes: int | Literal["auto"] | None = _classes(
        "Group pixels by appearance into N classes.",
        int,
        low=1,
        high=MAX_CLASSES,
        words=("auto",),
        short="-k",
    )
    examples: Any = _classes(
        "Learn named classes from these marks: a few strokes, whole masks or polygons.", str, metavar="PATH"
    )
    unmarked: int | Literal["none"] | None = _classes(
        "The value in the examples that means 'not marked'; none if every value is a class.",
        int,
        words=("none",),
        low=-(2**31),
        high=2**32,
        metavar="VALUE",
    )
    class_field: str | None = _classes(
        "The property of GeoJSON examples that holds their class.", str, metavar="NAME"
    )
    bands: tuple[int | str, ...] | None = _classes(
        "Use these bands alone, by name or number from 1. "
        "A colour picture has red, green, blue, hematoxylin, eosin and dab.",
        parse=parse_bands,
        metavar="LIST",
    )
    model: Any = _classes("Apply saved classes, without fitting.", str, metavar="FILE", is_for_fitting=False)
    color: str | None = _classes(
        "Colour space. The default is lab for colour pictures, bands otherwise.",
        words=("lab", "ab", "rgb", "hsv", "gray", "bands"),
    )
    shading: bool | None = _classes(
        "Estimate uneven light or a bias field, and classify without it.", bool, is_for_fitting=False
    )
    smooth: float | Literal["auto"] | None = _classes(
        "Let neighbours vote, keeping edges; auto follows the noise.",
        float,
        high=100,
        words=("auto",),
        metavar="S",
    )
    texture: float | None = _classes("Weight of local texture; try 1.", float, high=1000, metavar="W")
    spatial: float | None = _classes(
        "Weight of pixel position; at 1 it counts as much as colour.", float, high=1000, metavar="W"
    )
    distance: str | None = _classes(
        "With adaptive, a weight is learned for each feature.", words=("euclidean", "adaptive")
    )

    subject: bool | None = _subject("Find the main subject, and cut it out.", bool)
    points: tuple[Point, ...] | None = _subject(
        "Part of the subject, in pixels from the top left.",
        parse=parse_points,
        long="--point",
        metavar="X,Y",
        is_repeatable=True,
    )
    exclude: tuple[Point, ...] | None = _subject(
        "Not part of the subject.", parse=parse_points, metavar="X,Y", is_repeatable=True
    )
    box: tuple[Box, ...] | None = _subject(
        "A thing to cut out lies in this box.", parse=parse_boxes, metavar="X0,Y0,X1,Y1", is_repeatable=True
    )
    trimap: Any = _subject(
        "An image in which white is subject, black is not, and grey or transparent is undecided.",
        str,
        metavar="FILE",
    )

    objects: tuple[int | str, ...] | None = _measuring(
        "Split this class (number or name) into separate objects, and count and measure them.",
        parse=parse_labels,
        metavar="LABEL",
        is_repeatable=True,
    )
    split: Literal["auto", "none"] | None = _measuring(
        "With none, each connected part is one object.", words=("auto", "none")
    )
    diameter: Any = _measuring(
        "The typical object's width, in pixels or such as 12um, where the estimate is wrong.",
        str,
        metavar="N",
    )
    max_size: int | None = _measuring("Drop objects of more pixels.", int, low=1)
    min_size: int | Literal["auto"] | None = _measuring(
        "Drop objects and exported shapes of fewer pixels. The default is auto.", int, words=("auto",)
    )
    pixel_size: Any = _measuring(
        "A pixel's size, such as 0.5um, where the file does not say; three values for a volume.",
        str,
        metavar="SIZE",
    )

    deep: bool | None = _deep(
        "Use features from a pretrained vision model. By default only the subject does.", bool
    )
    deep_model: Any = _deep(
        "The model's name or folder. The default is facebook/dinov2-small.", str, metavar="NAME"
    )

    mask: Any = _reading("Segment only where this image is non-zero.", str, metavar="FILE")
    channel_axis: int | Literal["auto", "none"] = _reading(
        "The axis that holds the bands, where a file or array does not say.",
        int,
        default="auto",
        low=-8,
        high=7,
        words=("auto", "none"),
    )
    alpha: Literal["mask", "band"] | None = _reading(
        "Whether a last band that could be either is transparency or data.",
        words=("mask", "band"),
        instead="To write the subject's opacity, use --save alpha.",
    )
    white: float | None = _reading(
        "The value of full intensity, where the file does not fix it: 4095 for 12-bit data in a 16-bit file.",
        float,
        is_low_excluded=True,
        metavar="VALUE",
        instead="For white behind a cut-out, use --background white.",
    )
    corrections: Any = _reading(
        "Follow the marks in this folder of `acsfcm edit`, or a file of its corrections.",
        str,
        metavar="PATH",
    )
    max_megapixels: float = _reading(
        f"Refuse to decode a larger image whole. The default is {MAX_MEGAPIXELS}.",
        float,
        default=MAX_MEGAPIXELS,
        is_low_excluded=True,
    )

    search: str | None = _search(
        "How centres are sought. The default is guided.", words=("guided", "paper", "none")
    )
    m: float | None = _search(
        "Fuzziness. The default is 2, or less if classes would merge.",
        float,
        low=1,
        is_low_excluded=True,
        high=100,
        short="-m",
    )
    nests: int | None = _search("Nests in the search.", int, low=3, high=1000)
    iterations: int | None = _search("Iterations of the search.", int, low=1, high=100_000)
    sample_size: int | None = _search(
        "Weighted points that the centres are fitted on.", int, low=16, high=10_000_000
    )
    seed: int = _search("Seed of the search. The default is 0.", int, default=0, is_for_fitting=False)
    threads: int | None = _search(
        "Threads to use; never changes a result. The default is one a core.",
        int,
        low=1,
        high=1024,
        is_for_fitting=False,
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if value is None:
                self._set(name, getattr(Settings, name))
            else:
                self._set(name, option.checked(name.replace("_", "-"), value))
        self._check_one_kind()
        self._fill_in_implied()
        self._check_companions()

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _given(self, kind: Kind) -> list[str]:
        values = vars(self)
        return [name for name in _ONLY_FOR[kind] if values[name] is not None and values[name] is not False]

    def _check_one_kind(self) -> None:
        asked = [
            f"{flag(given[0])} is for {words}"
            for kind, words in _KIND_NAMES.items()
            if (given := self._given(kind))
        ]
        if len(asked) > 1:
            raise UsageError(f"{asked[0]} and {asked[1]}: choose one kind.")

    def _fill_in_implied(self) -> None:
        if self._given("subject"):
            if self.subject is False:
                raise UsageError(f"{flag(self._given('subject')[0])} does not go with subject=False.")
            self._set("subject", True)
        if self.deep is None and (self.subject or (self.deep_model is not None and self.model is None)):
            self._set("deep", True)
        if self.deep_model is not None and Path(self.deep_model).is_dir():
            self._set("deep_model", os.fspath(Path(self.deep_model).resolve()))  # for workers
        if self.box and len(self.box) > 1 and self.objects is None:
            self._set("objects", (1,))
        if self.objects is not None and not self.subject:
            if self.wants_regions:
                raise UsageError("--objects splits a class or the subject; a region is one piece already.")
            if self.classes is None and self.model is None and self.examples is None:
                self._set("classes", len(self.objects) + 1)  # the objects and their ground

    def _check_companions(self) -> None:
        if self.detail is not None and isinstance(self.regions, int):
            raise UsageError("--detail goes with -r auto, not with a fixed number of regions.")
        if self.search == "none" and (self.nests or self.iterations):
            raise UsageError("--nests and --iterations have no effect with --search none.")
        if self.deep and (self.smooth or self.texture):
            raise UsageError("--deep sees texture itself: leave out --smooth and --texture.")
        if self.deep is False and self.deep_model is not None and self.model is None:
            raise UsageError("--deep-model does not go with --no-deep.")
        if self.deep and self.bands:
            raise UsageError("--deep sees the picture in its own colours: leave out --bands.")
        for name, needed in _COMPANIONS.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise UsageError(f"{flag(name)} goes with {flag(needed)}.")
        if self.diameter is not None:
            parse_diameter(self.diameter)
        if self.max_size and isinstance(self.min_size, int) and self.max_size < self.min_size:
            raise UsageError("--max-size is below --min-size, so no object could be kept.")
        if self.examples is not None:
            chosen = [
                name for name in _FOR_FITTING if name not in ("examples", "unmarked", "class_field", "bands")
            ]
            self._refuse(chosen, "--examples chooses the classes and their settings")
        if self.model is not None:
            self._refuse(_FOR_FITTING, "--model brings its own classes and settings")

    def _refuse(self, names: Sequence[str], reason: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise UsageError(f"{reason}: leave out {flag(name)}.")

    @property
    def wants_classes(self) -> bool:
        return bool(self._given("classes"))

    @property
    def wants_regions(self) -> bool:
        """Whether regions were asked for, rather than left to the default."""
        return bool(self._given("regions"))

    @property
    def kind(self) -> Kind:
        if self.subject:
            return "subject"
        return "classes" if self.wants_classes else "regions"

    def for_classes(self, reason: str) -> "Settings":
        """These settings, where `reason` (an option, or a kind of image) allows classes only."""
        for kind in ("regions", "subject"):
            if given := self._given(kind):
                raise UsageError(f"{reason} is for classes, and {flag(given[0])} is for {_KIND_NAMES[kind]}.")
        return self if self.wants_classes else replace(self, classes="auto")

    def applying(self, model: Any) -> "Settings":
        """These settings, with a fitted model in place of the options that fitted it."""
        not_given: dict[str, Any] = dict.fromkeys(_FOR_FITTING)
        return replace(self, **not_given, model=model)

    def files(self) -> dict[str, Path]:
        """The files and folders that these settings name, by option."""
        given = {name: getattr(self, name) for name in FILE_OPTIONS}
        return {name: Path(value) for name, value in given.items() if isinstance(value, str | os.PathLike)}

    def described(self) -> dict[str, Any]:
        """The options given that bear on the result, as JSON data. Files are named without their folders."""
        given, files = dict[str, Any](), self.files()
        for name, value in vars(self).items():
            if value is None or value is False or name in ("threads", "max_megapixels", "deep_model"):
                continue
            if name in FILE_OPTIONS:
                given[name] = files[name].name if name in files else type(value).__name__
            elif isinstance(value, tuple):
                parts = [list(part) if isinstance(part, tuple) else part for part in value]
                given[name] = parts[0] if name in ("objects", "box") and len(parts) == 1 else parts
            elif (name, value) != ("channel_axis", "auto"):
                given[name] = value
        return given


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Settings)}
_ONLY_FOR = {kind: [name for name, option in OPTIONS.items() if option.only == kind] for kind in _KIND_NAMES}
_FOR_FITTING = tuple(name for name, option in OPTIONS.items() if option.is_for_fitting)


def flag(name: str) -> str:
    option = OPTIONS[name]
    return option.short or option.long or "--" + name.replace("_", "-")
