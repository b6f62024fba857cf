"""The table of outputs: what each name in `--save` stands for. It loads no NumPy, so `--help` is instant."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from acsfcm.core.errors import UsageError
from acsfcm.core.finish import FORMATS, Finish
from acsfcm.core.settings import Settings, flag

if TYPE_CHECKING:
    from acsfcm.io.images.write import Raster
    from acsfcm.methods.result import Segmentation

_LIKE_NAMES = {
    "cutout": "; --save cutouts cuts out each label",
    "alpha": "; --alpha says how to read a file's last band",
}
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
class Target:
    """Where an output's function writes, and what it may need to know besides the result."""

    save: Callable[["Raster"], None]
    """Writes a per-pixel output in the format that suits the image, or keeps it as one tile of many."""
    label: int = 0
    """In a numbered series."""
    path: Path = Path()
    """The hidden file to write, whose suffix says nothing of the format."""
    destination: Path = Path()
    """Where that file will end up."""
    image_name: str = ""
    """As files of annotations refer to the image."""
    summary: dict[str, Any] = field(default_factory=dict)
    outputs: "Selection | None" = None
    classes: Sequence[str] = ()
    """The names in the folder's training set."""


@dataclass(frozen=True)
class OutputFile:
    """One file of an output, or a numbered series of them."""

    pattern: str
    """Its name. A raster's ends in `{suffix}`, which follows the kind of image; a series has `{label}`."""
    function: str
    """`write(result, target)`, as "module:function" in `acsfcm.outputs`. It is imported when it is needed."""
    fits_png: Callable[["Segmentation"], bool] | None = None
    """For a raster whose values PNG cannot always hold. Where it cannot, TIFF takes its place."""
    when: Callable[["Segmentation", Path], bool] | None = None
    """For a file that not every result has, in every output folder."""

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

    def write(self, result: "Segmentation", target: Target) -> None:
        load(self.function)(result, target)


class Layer(NamedTuple):
    """A file of the table and, in a series, its label."""

    file: OutputFile
    label: int = 0


def layers_of(files: Iterable[OutputFile], labels: Sequence[int]) -> list[Layer]:
    return [Layer(file, label) for file in files for label in (labels if file.is_series else [0])]


class FolderFile(NamedTuple):
    """A file that a folder's images share. `module` has its `part(result)` and `gather(parts, path)`."""

    name: str
    module: str
    replaces_own: bool = False
    """It is for a batch, in which it takes the place of each image's own file."""

    def part(self, result: "Segmentation") -> Any:
        return load(f"{self.module}:part")(result)

    def gather(self, parts: Iterable[Part], path: Path) -> None:
        load(f"{self.module}:gather")(parts, path)


def named_like_output(name: str) -> tuple[str, str] | None:
    """The output and the image's stem, if this is the name of a file such as `photo_mask.png`."""
    for output in _TABLE:
        for file in output.files:
            if file.pattern.startswith("{stem}_") and (stem := file.stem_of(name)):
                return output.name, stem
    return None


@cache
def _name_pattern(pattern: str) -> re.Pattern[str]:
    blanks = {"{stem}": "(?P<stem>.+)", "{label}": r"[1-9]\d*", "{suffix}": r"\.(png|tif|nii\.gz)"}
    parts = re.split(r"(\{\w+\})", pattern)
    return re.compile("".join(blanks.get(part) or re.escape(part) for part in parts), re.DOTALL)


def load(function: str) -> Callable[..., Any]:
    return resolve_name(f"acsfcm.outputs.{function}")


@dataclass(frozen=True)
class Output:
    name: str
    help: str
    files: tuple[OutputFile, ...]
    streaming: Streaming = Streaming.NONE
    kinds: tuple[str, ...] = ("classes", "regions", "subject")
    is_default: bool = False
    """For the kinds of result that it is for."""
    needs: tuple[str, ...] = ()
    """Options of which one must be given."""
    is_for_stacks: bool = True
    folder_file: FolderFile | None = None

    def obstacle(self, settings: Settings) -> str | None:
        """Why it cannot be had with these settings, if it cannot."""
        if settings.kind not in self.kinds:
            asked = " or ".join(_ASKED_FOR_WITH[kind] for kind in self.kinds)
            return f"is for {asked}{_LIKE_NAMES.get(self.name, '')}"
        if self.needs and settings.described().keys().isdisjoint(self.needs):
            return "goes with " + " or ".join(map(flag, self.needs))
        return None


def _has_16_bit_objects(result: "Segmentation") -> bool:
    return result.objects is not None and result.objects.count < 1 << 16


def _has_16_bit_ids(result: "Segmentation") -> bool:
    return max(result.findings.ids.values(), default=0) < 1 << 16


def _is_ordinary_picture(result: "Segmentation") -> bool:
    source = result.source
    return source.pixels.dtype in ("uint8", "uint16") and (source.is_color or source.bands == 1)


def _needs_picture(result: "Segmentation", folder: Path, as_jpeg: bool) -> bool:
    """YOLO looks for the picture in `images`, unless it is there already. A JPEG stays one."""
    path = result.source.path
    if path and path.parent.resolve() == (folder / "images").resolve():
        return False
    return as_jpeg == (path is not None and path.suffix.lower() in (".jpg", ".jpeg"))


def _row(name: str, help: str, pattern: str, function: str, fits_png: Any = None, **details: Any) -> Output:
    return Output(name, help, (OutputFile(pattern, function, fits_png),), **details)


_tiled = partial(_row, streaming=Streaming.TILES)
_overall = partial(_row, streaming=Streaming.OVERVIEW)
_of_subject = partial(_row, kinds=("subject",))
_outlines = partial(_row, is_for_stacks=False)
_CUTOUTS = {
    format: OutputFile("{stem}_cutout" + (f".{format}" if format else "{suffix}"), "cutout:write_subject")
    for format in (None, *FORMATS)
}

_TABLE = (
    Output(
        "cutout",
        "The subject, with soft edges, on a transparent ground.",
        tuple(_CUTOUTS.values()),
        kinds=("subject",),
        is_default=True,
    ),
    _tiled("mask", "Each pixel's label.", "{stem}_mask{suffix}", "rasters:write_mask", is_default=True),
    _overall(
        "overlay",
        "The picture, tinted and outlined.",
        "{stem}_overlay.jpg",
        "overlay:write_overlay",
        is_default=True,
    ),
    _overall(
        "summary",
        "The settings, and each label's size and colour.",
        "{stem}_summary.json",
        "summary:write_summary",
        is_default=True,
    ),
    _of_subject(
        "alpha", "The subject's membership, as a grey picture.", "{stem}_alpha{suffix}", "cutout:write_alpha"
    ),
    _tiled("flat", "Each label in its mean colour.", "{stem}_flat{suffix}", "rasters:write_flat"),
    _tiled(
        "memberships",
        "Each pixel's membership of each label.",
        "{stem}_memberships{suffix}",
        "rasters:write_memberships",
        lambda result: False,
    ),
    _tiled(
        "uncertainty",
        "Where no label is clearly ahead.",
        "{stem}_uncertainty{suffix}",
        "rasters:write_uncertainty",
    ),
    _tiled(
        "binary",
        "A black and white mask for each label.",
        "{stem}_class-{label}{suffix}",
        "rasters:write_binary",
    ),
    _tiled(
        "cutouts",
        "Each label's pixels on a transparent ground.",
        "{stem}_cutout-{label}{suffix}",
        "cutout:write_label",
    ),
    _tiled(
        "ids",
        "The mask in the examples' own class numbers.",
        "{stem}_ids{suffix}",
        "rasters:write_ids",
        _has_16_bit_ids,
        kinds=("classes",),
        needs=("examples", "model"),
    ),
    _tiled(
        "corrected",
        "The image in even light.",
        "{stem}_corrected{suffix}",
        "rasters:write_corrected",
        _is_ordinary_picture,
        kinds=("classes",),
        needs=("shading", "model"),
    ),
    _row("table", "A row for each connected component.", "{stem}_regions.csv", "table:write_components"),
    Output(
        "objects",
        "The objects, numbered, and a row of measurements for each.",
        (
            OutputFile("{stem}_objects{suffix}", "rasters:write_objects", _has_16_bit_objects),
            OutputFile("{stem}_objects.csv", "table:write_objects"),
        ),
        Streaming.OBJECTS,
        needs=("objects",),
    ),
    _outlines(
        "coco",
        "Polygons as a COCO annotation file.",
        "{stem}_coco.json",
        "coco:write_coco",
        folder_file=FolderFile("coco.json", "coco", replaces_own=True),
    ),
    Output(
        "yolo",
        "Polygons and pictures as a YOLO data set.",
        (
            OutputFile("labels/{stem}.txt", "yolo:write_labels"),
            OutputFile("images/{stem}.jpg", "yolo:write_image", when=partial(_needs_picture, as_jpeg=True)),
            OutputFile("images/{stem}.png", "yolo:write_image", when=partial(_needs_picture, as_jpeg=False)),
        ),
        is_for_stacks=False,
        folder_file=FolderFile("data.yaml", "yolo"),
    ),
    _outlines("labelme", "Polygons to edit in labelme.", "{stem}.json", "labelme:write_labelme"),
    _outlines(
        "geojson",
        "Polygons for a GIS or QuPath.",
        "{stem}.geojson",
        "geojson:write_geojson",
        streaming=Streaming.OBJECTS,
    ),
    _outlines("svg", "Smooth shapes, with a fill for each label.", "{stem}.svg", "svg:write_svg"),
    _overall(
        "panel",
        "One figure with the picture, overlay, uncertainty and shares.",
        "{stem}_panel.png",
        "panel:write_panel",
    ),
    _overall(
        "model",
        "The classes, to apply to other images.",
        "{stem}_model.json",
        "summary:write_model",
        kinds=("classes",),
    ),
)
OUTPUTS = {output.name: output for output in _TABLE}
[MASK] = OUTPUTS["mask"].files
[FLAT] = OUTPUTS["flat"].files
[MEMBERSHIPS] = OUTPUTS["memberships"].files
TRAINING = ("coco", "yolo", "labelme")
SUBFOLDERS = {file.pattern.rpartition("/")[0] for output in _TABLE for file in output.files}


@dataclass(frozen=True)
class Selection:
    """The outputs that were asked for, and how the cut-out is finished."""

    names: tuple[str, ...]
    finish: Finish = field(default_factory=Finish)
    batch_folder: Path | None = None
    """In a batch, where what can be gathered goes into one file for all the images."""

    def __contains__(self, name: object) -> bool:
        return name in self.names

    @property
    def is_for_training(self) -> bool:
        return any(name in TRAINING for name in self.names)

    @property
    def files(self) -> list[OutputFile]:
        """Those that each image gets."""
        replaced = [file for file in self.folder_files if file.replaces_own]
        outputs = (OUTPUTS[name] for name in self.names)
        files = (file for output in outputs if output.folder_file not in replaced for file in output.files)
        return [
            file for file in files if file not in _CUTOUTS.values() or file is _CUTOUTS[self.finish.format]
        ]

    @property
    def folder_files(self) -> list[FolderFile]:
        """Those that the images share."""
        files = filter(None, (OUTPUTS[name].folder_file for name in self.names))
        return [file for file in files if self.batch_folder or not file.replaces_own]

    @property
    def tiled_files(self) -> list[OutputFile]:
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


def select_outputs(save: str | Sequence[str] | None, settings: Settings, **finishing: Any) -> Selection:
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
    finish = Finish.checked(**finishing)
    if finish != Finish() and "cutout" not in names:
        raise UsageError(
            "--background, --crop, --margin, --canvas and --format are for --save cutout of --subject."
        )
    return Selection(tuple(name for name in OUTPUTS if name in names), finish)
