"""Class lists: CVAT's `labelmap.txt` (name:R,G,B:parts:actions), and labelme's plain lists of names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.images.decoded import reading
from acsfcm.io.images.read import open_file
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.shapes import IGNORE
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import BACKGROUND, class_name
from acsfcm.io.palette import parse_color

_FILE_NAMES = ("labelmap.txt", "class_names.txt", "label_names.txt", "labels.txt")


@dataclass(frozen=True)
class ClassList:
    """Classes are numbered by line, from 0, unless every line starts with its number."""

    path: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, int] = field(default_factory=dict)
    """The class of each colour label."""


def _read(path: Path) -> ClassList:
    classes = ClassList(path)
    with reading(path), open_file(path) as file:
        try:
            lines = [line.strip() for line in file.read().decode("utf-8-sig").splitlines()]
        except UnicodeDecodeError as error:
            raise AcsfcmError("the text is not UTF-8; save it as UTF-8") from error
        entries = [(at, line) for at, line in enumerate(lines, 1) if line and line[0] != "#"]
        if entries and entries[0][1] == IGNORE:  # labelme numbers it -1
            del entries[0]
        if not entries:
            raise AcsfcmError("it lists no classes")
        has_colors = path.name == _FILE_NAMES[0] or any(
            re.search(r":\s*\d+\s*,", line) for _, line in entries
        )
        numbered = [] if has_colors else [re.fullmatch(r"(\d+)[\s,;:=]+(\S.*)", line) for _, line in entries]
        if numbered and all(numbered):  # such as "1 road"
            return ClassList(path, {int(found[1]): class_name(found[2]) for found in numbered if found})
        for number, (at, line) in enumerate(entries):
            name, _, rest = line.partition(":") if has_colors else (line, "", "")
            color = parse_color(rest.partition(":")[0].strip())
            if has_colors and color is None:
                raise AcsfcmError(f"line {at} should be like 'road:128,64,128::', but is {line!r}")
            # CVAT adds a background of its own beside a user's Background.
            is_users_own = name.strip() != BACKGROUND and any(
                other.partition(":")[0] == BACKGROUND for _, other in entries
            )
            name = name.strip() if is_users_own and name.strip() else class_name(name)
            if name in classes.names.values() or color in classes.colors:
                raise AcsfcmError(f"line {at} repeats the name or the colour of an earlier class: {line!r}")
            classes.names[number] = name
            if color is not None:
                classes.colors[color] = number
    return classes


def class_list_for(masks: Sequence[MaskSource], options: MaskOptions) -> ClassList:
    """`--labelmap`, or the nearest list from the first mask up to one above the folder that was given."""
    if options.labelmap:
        return _read(Path(options.labelmap))
    first = next((source for source in masks if source.path), None)
    if options.instances or first is None or (path := first.path) is None:
        return ClassList()
    depth = 0 if first.coco else first.name.count("/")
    places = [path.with_name(f"{path.stem}_names.txt")]
    places += [folder / name for folder in path.absolute().parents[: depth + 2] for name in _FILE_NAMES]
    return next((_read(place) for place in places if place.is_file()), ClassList())
