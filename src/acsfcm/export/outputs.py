"""The table of outputs: what each name in `--save` stands for. It loads no NumPy, so `--help` is instant."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from acsfcm.errors import UsageError
from acsfcm.settings import Settings, flag

if TYPE_CHECKING:
    from acsfcm.methods.result import Segmentation

_ASKED_FOR_WITH = {"classes": "classes (-k)", "regions": "regions (-r)", "subject": "--subject"}


class Streaming(Enum):
    """How an output is made for an image that does not fit in memory."""

    TILES = "tile by tile, at full size"
    OVERVIEW = "from a reduced picture and the totals of the whole"
    OBJECTS = "from the pass that finds its objects, if there is one"
    NONE = "not at all"


class Part(NamedTuple):
    """What one image contributes to a file of the whole folder."""

    image: str
    """Its path below the input folder, written with `/`."""
    prefix: str
    """The sub-folder of its outputs, such as "" or "june/"."""
    stem: str
    data: Any


@dataclass(frozen=True)
class File:
    """One file of an output, or a numbered series of them.

    `function` is named as "module:function" below this package, and imported when it is needed. It takes
    the result, and as keywords those of `label`, `summary`, `background`, `crop`, `destination` and
    `classes` that are listed in `takes`.
    """

    pattern: str
    """Its name. A raster's ends in `{suffix}`, which follows the kind of image; a series has `{label}`."""
    function: str
    """For a raster, returns a `Raster`. With `gather`, returns JSON data. Otherwise writes to a path."""
    takes: tuple[str, ...] = ()
    gather: str | None = None
    """Writes every image's `Part` to a path."""
    in_folder: str | None = None
    """With `gather`: the name of the one file that a folder of images gets."""
    fits_png: Callable[["Segmentation"], bool] | None = None
    """For a raster whose values PNG cannot always hold. Where it cannot, TIFF takes its place."""
    when: Callable[["Segmentation", Path], bool] | None = None
    """For a file that not every result has, in every output folder."""

    @property
    def is_raster(self) -> bool:
        return self.pattern.endswith("{suffix}")

    @property
    def is_series(self) -> bool:
        return "{label}" in self.pattern

    def name(self, stem: str, suffix: str = "", label: object = None) -> str:
        return self.pattern.format(stem=stem, suffix=suffix, label=label)

    def stem_of(self, name: str) -> str | None:
        """The stem of the image that a file of this name would come from, if any."""
        found = _name_pattern(self.pattern).fullmatch(name)
        return found.groupdict().get("stem") if found else None

    def matches(self, name: str, stem: str) -> bool:
        return self.stem_of(name) == stem

    def bound(self, **available: Any) -> Callable[..., Any]:
        """`function`, with the keywords that it takes filled in."""
        return partial(load(self.function), **{name: available[name] for name in self.takes})


@cache
def _name_pattern(pattern: str) -> re.Pattern[str]:
    blanks = {"{stem}": "(?P<stem>.+)", "{label}": r"[1-9]\d*", "{suffix}": r"\.(png|tif|nii\.gz)"}
    parts = re.split(r"(\{\w+\})", pattern)
    return re.compile("".join(blanks.get(part) or re.escape(part) for part in parts), re.DOTALL)


def load(function: str) -> Callable[..., Any]:
    return resolve_name(f"{__package__}.{function}")


@dataclass(frozen=True)
class Output:
    name: str
    help: str
    files: tuple[File, ...]
    streaming: Streaming = Streaming.NONE
    kinds: tuple[str, ...] = ("classes", "regions", "subject")
    is_default: bool = False
    """For the kinds of result that it is for."""
    needs: tuple[str, ...] = ()
    """Options of which one must be given."""
    is_for_stacks: bool = True

    def obstacle(self, settings: Settings) -> str | None:
        """Why it cannot be had with these settings, if it cannot."""
        if settings.kind not in self.kinds:
            return "is for " + " or ".join(_ASKED_FOR_WITH[kind] for kind in self.kinds)
        if self.needs and settings.described().keys().isdisjoint(self.needs):
            return "goes with " + " or ".join(map(flag, self.needs))
        return None


def _has_16_bit_objects(result: "Segmentation") -> bool:
    return result.objects is not None and result.objects.count < 1 << 16


def _has_16_bit_ids(result: "Segmentation") -> bool:
    return not (result.model and result.model.taught) or max(result.model.taught.ids.values()) < 1 << 16


def _is_ordinary_picture(result: "Segmentation") -> bool:
    source = result.source
    return source.pixels.dtype in ("uint8", "uint16") and (source.is_color or source.bands == 1)


def _needs_picture(result: "Segmentation", folder: Path, as_jpeg: bool) -> bool:
    """YOLO looks for the picture in `images`, unless it is there already. A JPEG stays one."""
    path = result.source.path
    if path and path.parent.resolve() == (folder / "images").resolve():
        return False
    return as_jpeg == (path is not None and path.suffix.lower() in (".jpg", ".jpeg"))


def _outlines(name: str, help: str, *files: File, streaming: Streaming = Streaming.NONE) -> Output:
    return Output(name, help, files, streaming, is_for_stacks=False)


_TABLE = (
    Output(
        "cutout",
        "The subject, with soft edges, on a transparent ground.",
        (File("{stem}_cutout{suffix}", "cutout:subject_cutout", ("background", "crop")),),
        kinds=("subject",),
        is_default=True,
    ),
    Output(
        "mask",
        "Each pixel's label.",
        (File("{stem}_mask{suffix}", "rasters:mask"),),
        Streaming.TILES,
        is_default=True,
    ),
    Output(
        "overlay",
        "The picture, tinted and outlined.",
        (File("{stem}_overlay.jpg", "overlay:write_overlay"),),
        Streaming.OVERVIEW,
        is_default=True,
    ),
    Output(
        "summary",
        "The settings, and each label's size and colour.",
        (File("{stem}_summary.json", "summary:write_summary", ("summary",)),),
        Streaming.OVERVIEW,
        is_default=True,
    ),
    Output(
        "alpha",
        "The subject's membership, as a grey picture.",
        (File("{stem}_alpha{suffix}", "cutout:subject_alpha"),),
        kinds=("subject",),
    ),
    Output(
        "flat",
        "Each label in its mean colour.",
        (File("{stem}_flat{suffix}", "rasters:flat"),),
        Streaming.TILES,
    ),
    Output(
        "memberships",
        "Each pixel's membership of each label.",
        (File("{stem}_memberships{suffix}", "rasters:memberships", fits_png=lambda result: False),),
        Streaming.TILES,
    ),
    Output(
        "uncertainty",
        "Where no label is clearly ahead.",
        (File("{stem}_uncertainty{suffix}", "rasters:uncertainty"),),
        Streaming.TILES,
    ),
    Output(
        "binary",
        "A black and white mask for each label.",
        (File("{stem}_class-{label}{suffix}", "rasters:binary", ("label",)),),
        Streaming.TILES,
    ),
    Output(
        "cutouts",
        "Each label's pixels on a transparent ground.",
        (File("{stem}_cutout-{label}{suffix}", "cutout:label_cutout", ("label",)),),
        Streaming.TILES,
    ),
    Output(
        "ids",
        "The mask in the examples' own class numbers.",
        (File("{stem}_ids{suffix}", "rasters:ids", fits_png=_has_16_bit_ids),),
        Streaming.TILES,
        kinds=("classes",),
        needs=("examples", "model"),
    ),
    Output(
        "corrected",
        "The image in even light.",
        (File("{stem}_corrected{suffix}", "corrected:corrected_raster", fits_png=_is_ordinary_picture),),
        Streaming.TILES,
        kinds=("classes",),
        needs=("shading", "model"),
    ),
    Output(
        "table",
        "A row for each connected component.",
        (File("{stem}_regions.csv", "table:write_table"),),
    ),
    Output(
        "objects",
        "The objects, numbered, and a row of measurements for each.",
        (
            File("{stem}_objects{suffix}", "rasters:objects", fits_png=_has_16_bit_objects),
            File("{stem}_objects.csv", "objects:write_objects_table"),
        ),
        Streaming.OBJECTS,
        needs=("objects",),
    ),
    _outlines(
        "coco",
        "Polygons as a COCO annotation file.",
        File("{stem}_coco.json", "vectors.coco:part", gather="vectors.coco:gather", in_folder="coco.json"),
    ),
    _outlines(
        "yolo",
        "Polygons and pictures as a YOLO data set.",
        File("labels/{stem}.txt", "vectors.yolo:write_labels", ("destination", "classes")),
        File(
            "images/{stem}.jpg",
            "vectors.yolo:write_image",
            ("destination",),
            when=partial(_needs_picture, as_jpeg=True),
        ),
        File(
            "images/{stem}.png",
            "vectors.yolo:write_image",
            ("destination",),
            when=partial(_needs_picture, as_jpeg=False),
        ),
        File("data.yaml", "vectors.yolo:part", gather="vectors.yolo:gather", in_folder="data.yaml"),
    ),
    _outlines(
        "labelme",
        "Polygons to edit in labelme.",
        File("{stem}.json", "vectors.labelme:write_labelme", ("destination",)),
    ),
    _outlines(
        "geojson",
        "Polygons for a GIS or QuPath.",
        File("{stem}.geojson", "vectors.geojson:write_geojson"),
        streaming=Streaming.OBJECTS,
    ),
    _outlines(
        "svg", "Smooth shapes, with a fill for each label.", File("{stem}.svg", "vectors.svg:write_svg")
    ),
    Output(
        "panel",
        "One figure with the picture, overlay, uncertainty and shares.",
        (File("{stem}_panel.png", "panel:write_panel", ("summary",)),),
        Streaming.OVERVIEW,
    ),
    Output(
        "model",
        "The classes, to apply to other images.",
        (File("{stem}_model.json", "summary:write_model"),),
        Streaming.OVERVIEW,
        kinds=("classes",),
    ),
)
OUTPUTS = {output.name: output for output in _TABLE}
[MASK] = OUTPUTS["mask"].files
[FLAT] = OUTPUTS["flat"].files
[MEMBERSHIPS] = OUTPUTS["memberships"].files
[OBJECT_NUMBERS, OBJECT_TABLE] = OUTPUTS["objects"].files
[GEOJSON] = OUTPUTS["geojson"].files
TRAINING = ("coco", "yolo", "labelme")
SUBFOLDERS = {file.pattern.rpartition("/")[0] for output in _TABLE for file in output.files}


@dataclass(frozen=True)
class Selection:
    """The outputs that were asked for, and how the cut-out is finished."""

    names: tuple[str, ...]
    background: tuple[int, ...] | None = None
    crop: bool = False
    batch_folder: Path | None = None
    """In a batch, where what can be gathered goes into one file for all the images."""

    def __contains__(self, name: object) -> bool:
        return name in self.names

    @property
    def is_for_training(self) -> bool:
        return any(name in TRAINING for name in self.names)

    @property
    def files(self) -> list[File]:
        """Those that each image gets."""
        return [file for file in self._all_files if file not in self.folder_files]

    @property
    def folder_files(self) -> list[File]:
        """Those that the images share."""
        gathered = (file for file in self._all_files if file.gather)
        return [file for file in gathered if self.batch_folder or file.pattern == file.in_folder]

    @property
    def _all_files(self) -> list[File]:
        return [file for name in self.names for file in OUTPUTS[name].files]

    @property
    def tiled_files(self) -> list[File]:
        """Those that a streamed image writes as it is labelled."""
        outputs = (OUTPUTS[name] for name in self.names)
        return [file for output in outputs if output.streaming is Streaming.TILES for file in output.files]

    def without(self, *names: str) -> "Selection":
        return replace(self, names=tuple(name for name in self.names if name not in names))


def listed_outputs(save: str | Sequence[str]) -> list[str]:
    """The names in a list, or in a text with commas."""
    names = [name.strip() for name in (save.split(",") if isinstance(save, str) else save) if name.strip()]
    unknown = [name for name in names if name not in OUTPUTS]
    if unknown or not names:
        raise UsageError(f"Cannot save {(unknown or ['nothing'])[0]!r}: choose among {', '.join(OUTPUTS)}.")
    return names


def select_outputs(
    save: str | Sequence[str] | None, settings: Settings, background: Any = None, crop: bool = False
) -> Selection:
    """Check `--save` and its companions against the settings. None stands for the default outputs."""
    if save is None:
        names = [output.name for output in _TABLE if output.is_default and settings.kind in output.kinds]
    else:
        names = listed_outputs(save)
    if settings.objects is not None:
        names.append("objects")
    for name in names:
        if obstacle := OUTPUTS[name].obstacle(settings):
            raise UsageError(f"--save {name} {obstacle}.")
    if (background is not None or crop) and "cutout" not in names:
        raise UsageError("--background and --crop are for the cut-out of --subject.")
    return Selection(tuple(name for name in OUTPUTS if name in names), _rgb(background), bool(crop))


def _rgb(colour: Any) -> tuple[int, ...] | None:
    if colour is None:
        return None
    from PIL import ImageColor

    parts: tuple[int, ...]
    try:
        text = colour if isinstance(colour, str) else "rgb({}, {}, {})".format(*colour)
        parts = ImageColor.getrgb(text)
    except (ValueError, TypeError, IndexError):
        parts = ()
    if len(parts) != 3 or max(parts) > 255:
        raise UsageError(f"background must be an opaque colour, such as white or #1e90ff, not {colour!r}.")
    return parts
