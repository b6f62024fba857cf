"""What no file declares: whether white is the foreground or void, and which files do not fit their set."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from acsfcm.evaluation.masks.census import File
from acsfcm.evaluation.masks.colors import FIRST_COLOR
from acsfcm.evaluation.masks.encoding import WHITES, Encoding
from acsfcm.evaluation.masks.stored import LARGEST_CLASS_NUMBER

VOID = 255
_FEWEST_PIXELS, _CLUMP = 4, 64  # of a class, in the whole set
_WHITE, _NUMBERS, _LEVELS, _COLOURS = "black and white", "class numbers", "grey levels", "colours"
Foregrounds = dict[str, set[int]]
"""For each file that has any, its classes other than 0."""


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


def _void_or_unclear(files: list[File], known: set[int], listed: Collection[int]) -> tuple[bool, list[str]]:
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
    return True, [file.name for file in plain if known == {1} or file.stored.notes]


def with_conventions(encoding: Encoding, files: list[File], is_truth: bool) -> Encoding:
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
            is_void, doubtful = _void_or_unclear(fitting, known, listed)
            encoding = replace(encoding, void=encoding.void | {VOID} if is_void else encoding.void)
            unclear += [] if options.as_stored else doubtful
    refused = {}
    is_pooled = not options.instances and (is_truth or options.match == "none" or options.matches_once)
    if is_pooled and options.is_scoring and not options.as_stored:
        odd = misfits if options.ignore is None else misfits - holders
        reason = f"its values are unlike the {style} of the other masks; save it alike, or pass --as-stored"
        refused = dict.fromkeys(odd, reason)
    ignore = "--ignore" if options.is_scoring else "--unmarked"
    doubt = f"its 255 could be void or a class; pass {ignore} 255 if it is void, or else {ignore} none"
    return replace(encoding, refused=refused | dict.fromkeys(unclear, doubt))


def stray_refusals(encoding: Encoding, files: list[File]) -> dict[str, str]:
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
