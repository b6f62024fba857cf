"""Decide which true classes are not scored."""

import re
from collections.abc import Sequence
from dataclasses import replace

from acsfcm.errors import UsageError
from acsfcm.evaluation.masks.annotations import IGNORE
from acsfcm.evaluation.masks.labelmap import parse_color
from acsfcm.evaluation.masks.reading import Reading
from acsfcm.evaluation.masks.stored import class_name

VOID = 255
_VOID_NAMES = (IGNORE, "ignored")  # labelme's and CVAT's
_SMALL_NUMBER = 63


def _is_void_255(reading: Reading, is_voc: bool) -> bool:
    others = reading.found - {VOID}
    if VOID not in reading.found or VOID in reading.names or max(others, default=0) >= VOID - 1:
        return False
    # Large class lists, such as ADE20K's 150, give themselves away by consecutive numbers.
    consecutive = sum(number + 1 in others for number in others)
    return is_voc or 0 < max(others, default=0) <= _SMALL_NUMBER or consecutive >= 3


def _classes_named(value: int | str, reading: Reading) -> set[int]:
    text = str(value).strip()
    if named := {number for number, name in reading.names.items() if name == class_name(text)}:
        return named
    if text.casefold() == "none":
        return set()
    label = int(text) if re.fullmatch(r"-?\d{1,18}", text) else parse_color(text)
    if label is None:
        known = ", ".join(list(reading.names.values())[:12]) or "the truth has no names"
        raise UsageError(f"--ignore takes a number, a colour, a class name ({known}) or none, not {text!r}.")
    return {reading.classes.get(label, reading.colors.get(label, label) if label > VOID else label)}


def with_void(reading: Reading, ignore: Sequence[int | str] | None, is_voc: bool) -> Reading:
    """`ignore` replaces the rules, if it is given."""
    notes = []
    if ignore is not None:
        void = {label for value in ignore for label in _classes_named(value, reading)}
        notes.append(f"Ignored, as asked: {', '.join(map(reading.name_of, sorted(void))) or 'nothing'}.")
        if reading.found and (absent := void - reading.found):
            notes.append(f"No truth holds {', '.join(map(reading.name_of, sorted(absent)))}.")
    else:
        void = {number for number in reading.found if reading.names.get(number) in _VOID_NAMES}
        notes += [f"{reading.names[number]} is void." for number in sorted(void)]
        if _is_void_255(reading, is_voc):
            void.add(VOID)
            reason = "as in PASCAL VOC" if is_voc else "since the other values are class numbers"
            notes.append(f"255 is void, {reason}; --ignore none scores it.")
    if VOID in reading.found - void and max(reading.found) == VOID and VOID - 1 not in reading.found:
        notes.append("255 is a class; --ignore 255 makes it void.")
    return replace(reading, void=frozenset(void), notes=(*reading.notes, *notes))
