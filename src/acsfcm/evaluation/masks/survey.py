"""Decide a set's encoding from one pass over its files. A file that does not fit the others is refused."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.evaluation.masks.annotations import IGNORE
from acsfcm.evaluation.masks.class_list import ClassList
from acsfcm.evaluation.masks.colors import (
    FIRST_COLOR,
    NO_DATA,
    TRANSPARENT,
    VOC_VOID_COLOR,
    parse_color,
    voc_table,
)
from acsfcm.evaluation.masks.edges import LARGEST_CLASS_NUMBER, distances
from acsfcm.evaluation.masks.encoding import WHITES, Encoding
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import BACKGROUND, Stored, class_name
from acsfcm.limits import MAX_CLASSES
from acsfcm.text import counted, some_of

VOID = 255
_VOID_NAMES = {IGNORE, "ignore", "ignored", "void", "unlabeled", "unlabelled"}
_JPEG_DRIFT = 12  # levels; JPEG moves a flat area no further


class _File(NamedTuple):
    name: str
    stored: Stored
    """Without its pixels."""
    pixels: dict[int, int]
    """Of each value, and of each class once the colours are known."""
    strays: set[int]


def _strays(stored: Stored) -> set[int]:
    """The values of a few lone pixels, where each would count as much as a real class."""
    labels, (values, counts) = stored.layers[0], stored.histogram
    if len(values) > 64 or len(stored.layers) > 1 or stored.ours or stored.names:
        return set()
    steps = 1, *(labels.shape[2] + np.arange(-1, 2))
    places = {
        int(value): np.flatnonzero(labels == value) for value in values[counts <= min(64, labels.size / 1000)]
    }
    return {
        value for value, at in places.items() if len(at) < 4 or not np.isin(at[:, None] + steps, at).any()
    }


def _census(sources: Iterable[MaskSource], encoding: Encoding) -> list[_File]:
    files = []
    for source in sources:
        with suppress(AcsfcmError):  # it is raised again, and reported, when that image's turn comes
            stored = encoding.stored(source)
            values, counts = (column[-2 * MAX_CLASSES :].tolist() for column in stored.histogram)
            bare = replace(stored, layers=tuple(layer[:0].copy() for layer in stored.layers))
            files.append(_File(str(source), bare, dict(zip(values, counts, strict=True)), _strays(stored)))
    return files


def _with_colors(encoding: Encoding, files: list[_File], listed: dict[int, int]) -> Encoding:
    """A colour has the number that the class list gives it, or else the most palettes, or else VOC."""
    pairs = Counter(
        (int(f.stored.palette[i]), i) for f in files if f.stored.palette is not None for i in f.pixels
    )
    colors, spellings = dict(listed), {}
    for (color, index), _ in pairs.most_common():
        if color not in colors and index not in colors.values():
            colors[color] = index
    painted = [file for file in files if file.stored.colored]
    like_voc = sum(file.pixels.keys() <= voc_table().keys() for file in painted)
    if like_voc > len(painted) / 2 and colors.items() <= voc_table().items():
        colors = dict(voc_table())
    levels = [
        0,
        255,
        *colors,
        *{value for f in files if not f.stored.lossy for value in f.pixels if value >= 0},
    ]
    for value in (value for file in files if file.stored.lossy for value in file.pixels):
        apart = distances([value], levels)[0]
        spellings[value] = levels[apart.argmin()] if apart.min() <= _JPEG_DRIFT else value
        levels += [value] * (spellings[value] not in levels)
    if not encoding.options.is_scoring:
        colors[TRANSPARENT] = NO_DATA
    elif not any({0, TRANSPARENT} <= file.pixels.keys() for file in files):
        colors.setdefault(
            TRANSPARENT, next((n for n, name in encoding.names.items() if name == BACKGROUND), 0)
        )
    is_shuffled = len({color for color, _ in pairs}) < len(pairs) > len({index for _, index in pairs})
    return replace(encoding, colors=colors, spellings=spellings, by_color=is_shuffled)


def _numbered_names(files: list[_File], listed: dict[int, str]) -> dict[int, str]:
    """Listed names keep their numbers, then the files' own; the rest count up in alphabetical order."""
    names = dict(listed)
    for name, number in (item for file in files for item in file.stored.numbers.items()):
        if name not in names.values():
            names.setdefault(number, name)
    used = {file.stored.names[value] for file in files for value in file.pixels.keys() & file.stored.names}
    if BACKGROUND in used - set(names.values()):
        names = {0: BACKGROUND} | {number + int(0 in names): name for number, name in names.items()}
    free = (number for number in count(max(names, default=0) + 1) if number != VOID)
    return names | dict(zip(free, sorted(used - set(names.values())), strict=False))


def _ignored_classes(text: str, encoding: Encoding) -> set[int]:
    if named := {number for number, name in encoding.names.items() if name == class_name(text)}:
        return named
    if (color := parse_color(text)) is not None:
        return {encoding.colors.get(color, color)}
    spans = [re.fullmatch(r"(-?\d{1,18})(?:-(\d{1,5}))?", part.strip()) for part in text.split(",")]
    if not all(spans) and text != "none":
        known = some_of(encoding.names.values(), 12) or "the masks have no names"
        raise UsageError(f"{text!r} is not a number, a range, a colour, a class name ({known}) or none.")
    return {n for span in spans if span for n in range(int(span[1]), int(span[2] or span[1]) + 1)}


def _style(classes: set[int]) -> str:
    if classes in ({255}, {65535}):
        return "black and white"
    if max(classes) >= FIRST_COLOR:
        return "colours"
    return "class numbers" if min(classes) <= LARGEST_CLASS_NUMBER else "grey levels"


def _with_conventions(encoding: Encoding, files: list[_File], is_truth: bool) -> Encoding:
    """Follow the style of most files: whether white is the foreground or void, and which files differ."""
    options, listed = encoding.options, encoding.names.keys()
    real = {f.name: f.pixels.keys() - f.strays - f.stored.void - encoding.void - {0} for f in files}
    real = {f.name: real[f.name] for f in files if real[f.name] and not (f.stored.ours or f.stored.names)}
    white = [name for name, classes in real.items() if _style(classes) == "black and white"]
    mixed = {name: classes for name, classes in real.items() if name not in white and classes != {1}}
    styles = Counter(_style(classes) for name, classes in real.items() if name not in white)
    ignore = "--ignore" if options.is_scoring else "--unmarked"
    doubt = f"255 could be a class or void in it; pass {ignore} 255 if it is void, or {ignore} none"
    refused, void = {}, set(encoding.void)
    if real and (
        not mixed or (len(white) > len(mixed) and (len(mixed) == 1 or [*styles] == ["class numbers"]))
    ):
        whites = Counter(max(classes) for name, classes in real.items() if name not in mixed)
        is_listed = listed == {0, 1}
        encoding = replace(encoding, white=1 if is_listed else max(WHITES[::-1], key=whites.__getitem__))
        style, odd = "black and white", list(mixed)
    else:
        style = next(iter(styles.most_common()), ("", 0))[0]
        known = {label for classes in real.values() if _style(classes) == style for label in classes} - {VOID}
        low, high = min(known, default=0), max(known, default=0)
        span = known if style == "colours" else range(low, high + 1)
        odd = [
            name
            for name, classes in real.items()
            if name not in white and not any(n in span or n in listed for n in classes)
        ]
        holders = [file for file in files if VOID in real.get(file.name, ()) and file.name not in odd]
        are_numbers = known <= listed or sum(n + 1 in known for n in known) >= 3 or (low < 32 and high < 64)
        if (
            is_truth
            and options.ignore is None
            and VOID not in listed
            and high < VOID - 1
            and (low < 32 or are_numbers)
        ):
            share = sum(f.pixels.get(n, 0) for f in holders for n in known) / max(
                sum(f.pixels[VOID] for f in holders), 1
            )
            # Beside a single class, a black and white file may as well be that class spelled as 255.
            unclear = [
                f.name
                for f in holders
                if not are_numbers or share < 0.01 or (f.name in white and (known == {1} or f.stored.notes))
            ]
            refused, void = (
                dict.fromkeys(unclear, doubt),
                void | ({VOID} if len(unclear) < len(holders) else set()),
            )
    is_pooled = not options.instances and (is_truth or options.match == "none" or options.matches_once)
    if is_pooled and options.is_scoring and not options.as_stored:
        for name in odd:
            reason = f"its values are not like the {style} of the other masks; save it as they are, or pass --as-stored"
            if not (VOID in real[name] and _style(real[name]) == "class numbers" and is_truth):
                refused[name] = reason
            elif options.ignore is None:
                refused[name] = doubt
    return replace(encoding, void=frozenset(void), refused=refused)


def _with_void(encoding: Encoding, files: list[_File]) -> Encoding:
    found = {label for file in files for label in file.pixels}
    void = {
        n for text in encoding.options.ignored or () for n in _ignored_classes(str(text).strip(), encoding)
    }
    if encoding.options.ignored != ["none"]:
        void |= {number for number, name in encoding.names.items() if name.casefold() in _VOID_NAMES}
        void |= {VOID} if encoding.colors.get(VOC_VOID_COLOR) == VOID else set()
        void |= {-1} if min(found, default=0) == -1 and found != {-1, 1} else set()  # labelme's __ignore__
    return replace(encoding, void=frozenset(void | {NO_DATA}))


def _notes(encoding: Encoding, files: list[_File]) -> Iterable[str]:
    kinds = Counter(file.stored.kind for file in files)
    yield f"{', '.join(f'{kind} ({number})' for kind, number in kinds.items()) or 'Nothing could be read'}."
    void = encoding.found & encoding.void.union(*(file.stored.void for file in files if not file.stored.ours))
    void = void & encoding.void if encoding.options.ignored == ["none"] else void
    if not encoding.options.instances and all(len(file.stored.layers) == 1 for file in files) and files:
        labels = [(label, encoding.name_of(label)) for label in sorted(encoding.found - void)]
        yield f"Labels: {some_of([f'{n} {name}' if n in encoding.names else name for n, name in labels], 12)}."
    if void:
        hint = "; --ignore none scores it" if encoding.options.is_scoring and void != {NO_DATA} else ""
        yield f"Void: {some_of(list(map(encoding.name_of, sorted(void))), 12)}{hint}."
    if encoding.by_color:
        yield "The palettes are ordered differently, and were read by colour."
    if any(file.stored.ours for file in files):
        yield "Written by acsfcm, so 0 is left out."
    for note, number in Counter(note for file in files for note in file.stored.notes).items():
        first = next(file.name for file in files if note in file.stored.notes)
        yield f"{first}{f' and {number - 1} more' if number > 1 else ''}: {note}."
    if (layers := max((len(file.stored.layers) for file in files), default=1)) > 1:
        yield f"Up to {counted(layers, 'segmentation')} in a file."


def survey(sources: Iterable[MaskSource], start: Encoding, listed: ClassList, is_truth: bool) -> Encoding:
    options, files = start.options, _census(sources, start)
    named = {name for file in files for name in file.stored.names.values()} - {BACKGROUND}
    if named and named.isdisjoint(listed.names.values()):  # the list of another project
        listed = ClassList(colors=listed.colors)
    encoding = _with_colors(replace(start, names=_numbered_names(files, listed.names)), files, listed.colors)
    for index, file in enumerate(files):
        classes, pixels = encoding.classes_of(file.stored, list(file.pixels)), Counter[int]()
        for value, label in classes.items():
            pixels[label] += file.pixels[value]
        files[index] = file._replace(pixels=pixels, strays={classes[value] for value in file.strays})
    encoding = _with_conventions(_with_void(encoding, files) if is_truth else encoding, files, is_truth)
    meant = {VOID} & encoding.void | encoding.void.union(
        encoding.names, *(f.pixels.keys() - f.strays for f in files)
    )
    if is_truth and options.is_scoring and not (options.instances or options.as_stored):
        for file in files:
            if strays := ",".join(map(encoding.name_of, sorted(file.strays - meant - file.stored.void))):
                encoding.refused[file.name] = (
                    f"only a few lone pixels have the value {strays}, which would count as a whole class; "
                    f"pass --ignore {strays} if that is a slip, or --as-stored if it is meant"
                )
    files = [file for file in files if file.name not in encoding.refused]
    found = {encoding.white if encoding.white and n in WHITES else n for file in files for n in file.pixels}
    encoding = replace(encoding, found=frozenset(found))
    source = [f"Class list: {listed.path}."] if listed.path else []
    return replace(encoding, notes=(*_notes(encoding, files), *source))
