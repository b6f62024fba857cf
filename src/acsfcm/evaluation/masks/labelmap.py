"""Class lists: CVAT's `labelmap.txt` (name:R,G,B:parts:actions), and labelme's plain lists of names."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.annotations import IGNORE
from acsfcm.evaluation.masks.colors import color_labels
from acsfcm.evaluation.masks.stored import class_name
from acsfcm.io.formats.detect import open_file
from acsfcm.io.formats.guard import reading

INSTANCE_FOLDER = "SegmentationObject"
_NAMES = ("labelmap.txt", "class_names.txt", "label_names.txt")


@dataclass(frozen=True)
class Labelmap:
    """Classes are numbered by line, from 0."""

    path: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, int] = field(default_factory=dict)
    """The class of each colour label."""


def parse_color(text: str) -> int | None:
    """The label of `R,G,B` or `#rrggbb`."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return int(color_labels(list(bytes.fromhex(text[1:]))))
    found = re.fullmatch(r"(\d+)\s*,\s*(\d+)\s*,\s*(\d+)", text)
    rgb = [int(part) for part in found.groups()] if found else []
    return int(color_labels(rgb)) if rgb and max(rgb) < 256 else None


def find_labelmap(mask: Path) -> Path | None:
    """The list beside a mask, or in the folder above, where exports put it."""
    if INSTANCE_FOLDER in mask.parts:
        return None
    places = [mask.with_name(f"{mask.stem}_names.txt")]
    places += [folder / name for folder in mask.absolute().parents[:2] for name in _NAMES]
    return next((place for place in places if place.is_file()), None)


def read_labelmap(path: Path) -> Labelmap:
    labelmap = Labelmap(path)
    with reading(path), open_file(path) as file:
        try:
            lines = [line.strip() for line in file.read().decode("utf-8-sig").splitlines()]
        except UnicodeDecodeError as error:
            raise AcsfcmError("the text is not UTF-8; save it as UTF-8") from error
        entries = [
            (at, line) for at, line in enumerate(lines, 1) if line and line[0] != "#" and line != IGNORE
        ]
        if not entries:
            raise AcsfcmError("it lists no classes")
        has_colors = path.name == _NAMES[0] or any(re.search(r":\s*\d+\s*,", line) for _, line in entries)
        for number, (at, line) in enumerate(entries):
            name, color = line, None
            if has_colors:
                name, _, rest = line.partition(":")
                if (color := parse_color(rest.partition(":")[0].strip())) is None:
                    raise AcsfcmError(f"line {at} should be like 'road:128,64,128::', but is {line!r}")
            if class_name(name) in labelmap.names.values() or color in labelmap.colors:
                raise AcsfcmError(f"line {at} repeats the name or the colour of an earlier class: {line!r}")
            labelmap.names[number] = class_name(name)
            if color is not None:
                labelmap.colors[color] = number
    return labelmap
