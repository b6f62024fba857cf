"""Every option of a segmentation, defined and checked once for the command line and for Python."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from acsfcm.errors import UsageError
from acsfcm.limits import MAX_CLASSES, MAX_MEGAPIXELS, MAX_REGIONS

OUTPUTS = (
    "mask",
    "overlay",
    "summary",
    "flat",
    "memberships",
    "uncertainty",
    "binary",
    "cutouts",
    "table",
    "panel",
    "model",
)
DEFAULT_OUTPUTS = ("mask", "overlay", "summary")


@dataclass(frozen=True)
class Option:
    """What an option accepts: one of `words`, or a value of `kind` within the bounds."""

    help: str
    kind: type | None = None
    low: float = 0
    high: float = math.inf
    is_low_excluded: bool = False
    words: tuple[str, ...] = ()
    short: str | None = None
    metavar: str | None = None
    only: Literal["classes", "regions"] | None = None
    is_for_fitting: bool = True

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value in self.words:
            return value
        if self.kind is bool and value in (True, False):
            return bool(value)
        if self.kind not in (int, float, bool, None):
            return value
        family = {int: numbers.Integral, float: numbers.Real}.get(self.kind or object, ())
        is_number = isinstance(value, family) and not isinstance(value, bool)
        if (
            is_number
            and self.low <= value <= self.high
            and value != math.inf
            and not (self.is_low_excluded and value == self.low)
        ):
            return int(value) if self.kind is int else float(value)
        raise UsageError(f"{name} must be {self._expected()}, not {value!r}.")

    def _expected(self) -> str:
        if self.kind is bool:
            return "True or False"
        if self.kind is None:
            return "one of " + ", ".join(self.words)
        bounds = f"above {self.low:g}" if self.is_low_excluded else f"of at least {self.low:g}"
        bounds += f" and at most {self.high:g}" if self.high < math.inf else ""
        return " or ".join([f"a {'whole ' * (self.kind is int)}number {bounds}", *self.words])


def _option(help: str, kind: type | None = None, *, default: Any = None, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(help, kind, **details)})


@dataclass(frozen=True)
class Settings:
    """None means "not given"."""

    classes: int | Literal["auto"] | None = _option(
        "Group pixels by appearance into N classes.",
        int,
        low=1,
        high=MAX_CLASSES,
        words=("auto",),
        short="-k",
        only="classes",
    )
    regions: int | Literal["auto"] | None = _option(
        "Cut the picture into N connected regions. The default is auto.",
        int,
        low=1,
        high=MAX_REGIONS,
        words=("auto",),
        short="-r",
        only="regions",
    )
    detail: float | None = _option(
        "With -r auto: above 1 for more regions, below 1 for fewer.",
        float,
        is_low_excluded=True,
        high=100,
        only="regions",
    )
    color: str | None = _option(
        "Classes: colour space. The default is lab for colour pictures, bands otherwise.",
        words=("lab", "ab", "rgb", "hsv", "gray", "bands"),
        only="classes",
    )
    spatial: float | None = _option(
        "Classes: weight of pixel position; at 1 it counts as much as colour.",
        float,
        high=1000,
        metavar="W",
        only="classes",
    )
    smooth: float | Literal["auto"] | None = _option(
        "Classes: let neighbours vote, keeping edges; auto follows the noise.",
        float,
        high=100,
        words=("auto",),
        metavar="S",
        only="classes",
    )
    texture: float | None = _option(
        "Classes: weight of local texture; try 1.", float, high=1000, metavar="W", only="classes"
    )
    distance: str | None = _option(
        "Classes: adaptive learns a weight for each feature.", words=("euclidean", "adaptive"), only="classes"
    )
    deep: bool = _option("Add features from a pretrained vision model (extra: deep).", bool, default=False)
    deep_model: Any = _option(
        "With --deep: the model's name or folder. The default is facebook/dinov2-small.",
        str,
        metavar="NAME",
        is_for_fitting=False,
    )
    mask: Any = _option(
        "Segment only where this image is non-zero.", str, metavar="FILE", is_for_fitting=False
    )
    model: Any = _option(
        "Apply saved classes, without fitting.", str, metavar="FILE", only="classes", is_for_fitting=False
    )
    search: str | None = _option(
        "How centres are sought. The default is guided.", words=("guided", "paper", "none")
    )
    m: float | None = _option(
        "Fuzziness. The default is 2, or less if classes would merge.",
        float,
        low=1,
        is_low_excluded=True,
        high=100,
        short="-m",
    )
    nests: int | None = _option("Nests in the search.", int, low=3, high=1000)
    iterations: int | None = _option("Iterations of the search.", int, low=1, high=100_000)
    sample_size: int | None = _option(
        "Weighted points that the centres are fitted on.", int, low=16, high=10_000_000
    )
    seed: int = _option("Seed of the search. The default is 0.", int, default=0, is_for_fitting=False)
    threads: int | None = _option(
        "Threads to use; never changes a result. The default is one a core.",
        int,
        low=1,
        high=1024,
        is_for_fitting=False,
    )
    max_megapixels: float = _option(
        f"Refuse to decode a larger image whole. The default is {MAX_MEGAPIXELS}.",
        float,
        default=MAX_MEGAPIXELS,
        is_low_excluded=True,
        is_for_fitting=False,
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if value is None:
                object.__setattr__(self, name, getattr(Settings, name))
            else:
                object.__setattr__(self, name, option.checked(name.replace("_", "-"), value))
        for_classes, for_regions = self._given("classes"), self._given("regions")
        if for_classes and for_regions:
            one, other = flag(for_classes[0]), flag(for_regions[0])
            raise UsageError(f"{one} is for classes and {other} is for regions: choose one kind.")
        if self.detail is not None and isinstance(self.regions, int):
            raise UsageError("--detail goes with -r auto, not with a fixed number of regions.")
        if self.search == "none" and (self.nests or self.iterations):
            raise UsageError("--nests and --iterations have no effect with --search none.")
        if self.deep and (self.smooth or self.texture):
            raise UsageError(
                "--deep sees texture itself and labels whole pieces: leave out --smooth and --texture."
            )
        if self.model is not None:
            for name, option in OPTIONS.items():
                if option.is_for_fitting and name != "deep" and getattr(self, name) is not None:
                    raise UsageError(f"--model brings its own classes and settings: leave out {flag(name)}.")
        elif self.deep_model is not None and not self.deep:
            raise UsageError("--deep-model goes with --deep.")

    def _given(self, kind: str) -> list[str]:
        return [
            name
            for name, option in OPTIONS.items()
            if option.only == kind and getattr(self, name) is not None
        ]

    @property
    def wants_classes(self) -> bool:
        return bool(self._given("classes"))

    @property
    def wants_regions(self) -> bool:
        """Whether regions were asked for, rather than left to the default."""
        return bool(self._given("regions"))

    def for_classes(self, reason: str) -> "Settings":
        """These settings, where `reason` (an option, or a kind of image) allows classes only."""
        if self.wants_regions:
            raise UsageError(
                f"{reason} is for classes, and {flag(self._given('regions')[0])} is for regions."
            )
        return self if self.wants_classes else Settings(**{**vars(self), "classes": "auto"})

    def described(self) -> dict[str, Any]:
        """The options given that bear on the result, as JSON data. Files are named without their folders."""
        given = {
            name: value for name, value in vars(self).items() if value is not None and value is not False
        }
        for name in given.keys() & {"mask", "model"}:
            is_path = isinstance(given[name], str) or hasattr(given[name], "__fspath__")
            given[name] = Path(given[name]).name if is_path else type(given[name]).__name__
        return {
            name: value
            for name, value in given.items()
            if name not in ("threads", "max_megapixels", "deep_model")
        }


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Settings)}


def flag(name: str) -> str:
    return OPTIONS[name].short or "--" + name.replace("_", "-")


def checked_outputs(save: str | Sequence[str]) -> tuple[str, ...]:
    """Output kinds, from a list or from a text with commas."""
    names = [name.strip() for name in (save.split(",") if isinstance(save, str) else save) if name.strip()]
    unknown = [name for name in names if name not in OUTPUTS]
    if unknown or not names:
        raise UsageError(f"Cannot save {(unknown or ['nothing'])[0]!r}: choose among {', '.join(OUTPUTS)}.")
    return tuple(name for name in OUTPUTS if name in names)
