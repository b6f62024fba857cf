"""Decide the encoding of a set of masks from a count of their values: its classes, void and foreground."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.text import some_of
from acsfcm.io.masks.class_list import ClassList
from acsfcm.io.masks.encoding import WHITES, Encoding
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import BACKGROUND, LARGEST_CLASS_NUMBER, Stored, class_name
from acsfcm.io.palette import FIRST_COLOR, NO_DATA, TRANSPARENT, distances, parse_color, voc_table

_MOST_VALUES = 2048  # past this they are object numbers, and more of them decide nothing
_NO_PIXELS = np.empty((0, 0, 0), np.uint8)

VOID = 255
_FEWEST_PIXELS, _CLUMP = 4, 64  # of a class, in the whole set
_WHITE, _NUMBERS, _LEVELS, _COLOURS = "black and white", "class numbers", "grey levels", "colours"
Foregrounds = dict[str, set[int]]
"""For each file that has any, its classes other than 0."""

_VOID_NAMES = {"__ignore__", "ignore", "ignored", "void", "unlabeled", "unlabelled"}
_JPEG_DRIFT = 12  # levels; JPEG moves a flat area no further


class CountedMask(NamedTuple):
    name: str
    stored: Stored
    pixels: dict[int, int]
    """How many each value has."""

    def in_classes(self, encoding: Encoding) -> "CountedMask":
        classes, pixels = encoding.classes_of(self.stored, list(self.pixels)), Counter[int]()
        for value, label in classes.items():
            pixels[label] += self.pixels[value]
        void = frozenset(classes.get(value, value) for value in self.stored.void)
        return CountedMask(self.name, replace(self.stored, void=void), pixels)


def take_census(sources: Iterable[MaskSource], encoding: Encoding) -> list[CountedMask]:
    files = []
    for source in sources:
        with suppress(AcsfcmError):  # it is raised again, and reported, when that image's turn comes
            stored = encoding.stored(source)
            values, counts = (column[-_MOST_VALUES:].tolist() for column in stored.histogram)
            bare = replace(stored, labels=_NO_PIXELS, others=tuple(_NO_PIXELS for _ in stored.others))
            files.append(CountedMask(str(source), bare, dict(zip(values, counts, strict=True))))
    return files


def _style(classes: set[int]) -> str:
    if classes in ({255}, {65535}):
        return _WHITE
    if max(classes) >= FIRST_COLOR:
        return _COLOURS
    return _NUMBERS if min(classes) <= LARGEST_CLASS_NUMBER else _LEVELS


def _main_style(foregrounds: Foregrounds) -> str:
    """A file in black and white fits any style, unless it plainly has the majority."""
    styles = Counter(map(_style, foregrounds.values()))
    whites = styles.pop(_WHITE, 0)
    others = len([classes for classes in foregrounds.values() if classes != {1}]) - whites
    if not others or (whites > others and (others == 1 or styles.keys() == {_NUMBERS})):
        return _WHITE
    return styles.most_common(1)[0][0]


def _misfits(foregrounds: Foregrounds, style: str, known: set[int], listed: Collection[int]) -> set[str]:
    """The files that have no class within the range of those in the main style."""
    if style == _WHITE:
        return {
            name for name, classes in foregrounds.items() if len(classes) > 1 or classes.isdisjoint(WHITES)
        }
    usual = known if style == _COLOURS else range(min(known), max(known) + 1)
    return {
        name
        for name, classes in foregrounds.items()
        if _style(classes) != _WHITE and not any(label in usual or label in listed for label in classes)
    }


def _void_or_unclear(
    files: list[CountedMask], known: set[int], listed: Collection[int]
) -> tuple[bool, list[str]]:
    """Whether 255 is void in these files, which all hold it, and those in which it could be either."""
    # Long class lists, such as ADE20K's 150, give themselves away by consecutive numbers.
    are_numbers = known.issubset(listed) or sum(number + 1 in known for number in known) >= 3
    if not files or max(known) >= VOID - 1 or not (are_numbers or _style(known) == _NUMBERS):
        return False, []
    beside = sum(file.pixels.get(number, 0) for file in files for number in known)
    black, white = (sum(file.pixels.get(value, 0) for file in files) for value in (0, VOID))
    is_a_dab = beside < 0.01 * white or beside < 0.1 * min(black, white)
    if is_a_dab or not (are_numbers or max(known) < 64):
        return False, [file.name for file in files]
    # Black and white may be the set's one class, spelled otherwise; and void has no soft edge.
    plain = [file for file in files if file.pixels.keys() <= {0, VOID}]
    return True, [file.name for file in plain if known == {1} or file.stored.was_soft]


def with_conventions(encoding: Encoding, files: list[CountedMask], is_truth: bool) -> Encoding:
    options, listed = encoding.options, encoding.names.keys()
    foregrounds = {}
    for file in files:
        classes = file.pixels.keys() - file.stored.void - encoding.void - {0}
        if classes and not (file.stored.ours or file.stored.names):
            foregrounds[file.name] = classes
    if not foregrounds:
        return encoding
    style = _main_style(foregrounds)
    known = set().union(*(classes for classes in foregrounds.values() if _style(classes) == style)) - {VOID}
    misfits = _misfits(foregrounds, style, known, listed)
    holders = {name for name, classes in foregrounds.items() if VOID in classes}
    unclear = []
    if style == _WHITE:
        whites = Counter(max(classes) for classes in foregrounds.values())
        white = 1 if listed == {0, 1} else max(WHITES[::-1], key=whites.__getitem__)
        encoding = replace(encoding, white=white)
    if is_truth and options.ignore is None and VOID not in listed:
        unclear = [name for name in holders & misfits if _style(foregrounds[name]) == _NUMBERS]
        if style != _WHITE:
            fitting = [file for file in files if file.name in holders and file.name not in misfits]
            is_void, ambiguous = _void_or_unclear(fitting, known, listed)
            encoding = replace(encoding, void=encoding.void | {VOID} if is_void else encoding.void)
            unclear += [] if options.as_stored else ambiguous
    refused = {}
    is_pooled = not options.instances and (is_truth or options.pools_predictions)
    if is_pooled and options.is_scoring and not options.as_stored:
        odd = misfits if options.ignore is None else misfits - holders
        reason = f"its values are unlike the {style} of the other masks; save it alike, or pass --as-stored"
        refused = dict.fromkeys(odd, reason)
    ignore = "--ignore" if options.is_scoring else "--unmarked"
    reason = f"its 255 could be void or a class; pass {ignore} 255 if it is void, or else {ignore} none"
    return replace(encoding, refused=refused | dict.fromkeys(unclear, reason))


def stray_refusals(encoding: Encoding, files: list[CountedMask]) -> dict[str, str]:
    """In a mean over the classes, a slip of the pen would weigh as much as any real class."""
    pixels = Counter[int]()
    for file in files:
        pixels.update(file.pixels)
    # In black and white, even a clump of another shade is a slip.
    is_black_and_white = {label for label in pixels if pixels[label] >= _CLUMP} == {0, 255}
    fewest = _CLUMP if is_black_and_white else _FEWEST_PIXELS
    meant = encoding.void.union(encoding.names, (label for label in pixels if pixels[label] >= fewest))
    refused = {}
    for file in files:
        if file.stored.is_exact or file.stored.ours:
            continue
        # Regions are numbered in turn, and some of them are tiny.
        is_numbered_in_turn = max(file.pixels) - min(file.pixels) < len(file.pixels)
        strays = list(map(encoding.name_of, sorted(file.pixels.keys() - meant - file.stored.void)))
        if strays and not is_numbered_in_turn:
            refused[file.name] = (
                f"only a few lone pixels are {' or '.join(strays)}, which would count as a whole class; "
                f"pass --ignore {' --ignore '.join(strays)} if that is a slip, or --as-stored if it is meant"
            )
    return refused


def _numbered_names(files: list[CountedMask], listed: dict[int, str]) -> dict[int, str]:
    """Listed names keep their numbers, then the files' own; the rest count up in alphabetical order."""
    names = dict(listed)
    for name, number in dict(item for file in files for item in file.stored.numbers.items()).items():
        if name not in names.values():
            names.setdefault(number, name)
    used = {name for file in files for value, name in file.stored.names.items() if value in file.pixels}
    if BACKGROUND in used - set(names.values()):  # it takes 0, and categories that start there move up
        shift = 1 if 0 in names else 0
        names = {0: BACKGROUND} | {number + shift: name for number, name in names.items()}
    free = (number for number in count(max(names, default=0) + 1) if number != VOID)
    return names | dict(zip(free, sorted(used - set(names.values())), strict=False))


def _with_colors(encoding: Encoding, files: list[CountedMask], listed: dict[int, int]) -> Encoding:
    """A colour has the number that the class list gives it, or else most palettes, or else PASCAL VOC."""
    colors = {color: number for color, number in listed.items() if color != TRANSPARENT}
    painted = [file for file in files if file.stored.colored]
    indexed = [(file.stored.palette, file.pixels) for file in files if file.stored.palette is not None]
    pairs = Counter((int(palette[index]), index) for palette, indices in indexed for index in indices)
    if 2 * (len(painted) + len(indexed)) >= len(files):
        for (color, index), _ in pairs.most_common():
            if color not in colors and index not in colors.values():
                colors[color] = index
        like_voc = sum(file.pixels.keys() <= voc_table().keys() for file in painted)
        if 2 * like_voc > len(painted) and colors.items() <= voc_table().items():
            colors = dict(voc_table())
    is_background_last = len(encoding.names) == 2 and encoding.background == 1
    if is_background_last and not colors and {value for file in files for value in file.pixels} == {0, 255}:
        colors = {0: 1, 255: 0}  # black is the background all the same
    if not encoding.options.is_scoring:
        colors[TRANSPARENT] = NO_DATA
    elif not any({0, TRANSPARENT} <= file.pixels.keys() for file in files):
        colors.setdefault(TRANSPARENT, encoding.background)
    is_shuffled = len(pairs) > max(len({color for color, _ in pairs}), len({index for _, index in pairs}))
    spellings = {} if encoding.options.as_stored else _spellings(files, colors)
    return replace(encoding, colors=colors, by_color=is_shuffled, spellings=spellings)


def _spellings(files: list[CountedMask], colors: Iterable[int]) -> dict[int, int]:
    exact = {value for file in files if not file.stored.lossy for value in file.pixels}
    known, spellings = [0, 255, *colors, *sorted(exact)], {}
    for value in dict.fromkeys(value for file in files if file.stored.lossy for value in file.pixels):
        apart = distances([value], known)[0]
        spellings[value] = known[apart.argmin()] if apart.min() <= _JPEG_DRIFT else value
        known.append(spellings[value])
    return spellings


def _classes_named(text: str, encoding: Encoding) -> set[int]:
    if named := {number for number, name in encoding.names.items() if name == class_name(text)}:
        return named
    if (color := TRANSPARENT if text == "transparent" else parse_color(text)) is not None:
        return {encoding.colors.get(color, color)}
    numbers = set[int]()
    for part in text.split(","):
        if not (span := re.fullmatch(r"(-?\d{1,18})(?:-(\d{1,5}))?", part.strip())):
            known = some_of(encoding.names.values(), 12) or "the masks have no names"
            raise UsageError(f"{text!r} is not a number, a range, a colour, a class name ({known}) or none.")
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return numbers


def _void(encoding: Encoding, files: list[CountedMask]) -> frozenset[int]:
    ignored = encoding.options.ignored
    void = {NO_DATA}.union(*(_classes_named(text, encoding) for text in ignored if text != "none"))
    if ignored != ["none"]:
        void |= {number for number, name in encoding.names.items() if name.casefold() in _VOID_NAMES}
        found = {label for file in files for label in file.pixels}
        if min(found, default=0) == -1 and found != {-1, 1}:  # labelme's number for __ignore__
            void.add(-1)
    return frozenset(void)


def _described(encoding: Encoding, files: list[CountedMask], listed: ClassList) -> Iterator[str]:
    kinds = Counter(file.stored.kind for file in files)
    yield f"{', '.join(f'{kind} ({number})' for kind, number in kinds.items()) or 'Nothing could be read'}."
    void = encoding.found & encoding.void.union(*(encoding.declared_void(file.stored) for file in files))
    if (layers := max((1 + len(file.stored.others) for file in files), default=1)) > 1:
        yield f"Up to {layers} segmentations in a file."
    elif not encoding.options.instances and (labels := sorted(encoding.found - void)):
        shown = [f"{n} {encoding.names[n]}" if n in encoding.names else encoding.name_of(n) for n in labels]
        yield f"Labels: {some_of(shown, 12)}."
    if void:
        yield f"Void: {some_of(list(map(encoding.name_of, sorted(void))), 12)}."
    if listed.path:
        yield f"Class list: {listed.path.name}."
    if encoding.has_samples:
        yield "The polygons are samples: what lies between them is left out."
    if encoding.by_color:
        yield "The palettes are ordered differently, and were read by colour."
    for note in dict.fromkeys(note for file in files for note in file.stored.notes):
        yield f"{some_of([Path(file.name).name for file in files if note in file.stored.notes], 2)}: {note}."


def _are_samples(sources: Sequence[MaskSource], files: list[CountedMask], options: MaskOptions) -> bool:
    """Polygons of a single class can only be scored against what lies between them."""
    if options.instances or not any(source.needs_grid for source in sources):
        return False
    if not options.is_scoring:
        return options.ignore is None
    drawn = {name for file in files for value, name in file.stored.names.items() if value}
    return len(drawn) > 1 and options.ignored != ["none"]


def survey(sources: Sequence[MaskSource], start: Encoding, listed: ClassList, is_truth: bool) -> Encoding:
    options, census = start.options, take_census(sources, start)
    if is_truth and _are_samples(sources, census, options):
        start = replace(start, has_samples=True)
        census = take_census(sources, start)
    named = {name for file in census for name in file.stored.names.values()} - {BACKGROUND}
    if named and named.isdisjoint(listed.names.values()):  # the list of another project
        listed = ClassList(colors=listed.colors)
    encoding = _with_colors(
        replace(start, names=_numbered_names(census, listed.names)), census, listed.colors
    )
    files = [file.in_classes(encoding) for file in census]
    if is_truth:
        encoding = replace(encoding, void=_void(encoding, files))
    encoding = with_conventions(encoding, files, is_truth)
    if is_truth and options.is_scoring and not (options.instances or options.as_stored):
        encoding = replace(encoding, refused=encoding.refused | stray_refusals(encoding, files))
    files = [file.in_classes(encoding) for file in census if file.name not in encoding.refused]
    encoding = replace(encoding, found=frozenset(label for file in files for label in file.pixels))
    return replace(encoding, notes=tuple(_described(encoding, files, listed)))
