"""Pair predictions with truths by name, trying the strictest likeness first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.pairing.naming import Name

_LIKENESSES: tuple[Callable[[Name], Hashable], ...] = (
    lambda name: name.file,
    lambda name: name.stem,
    lambda name: name.source,
    lambda name: name.core,
    lambda name: name.bare,
)


@dataclass
class Pairing:
    """Positions in the two lists of names."""

    pairs: dict[int, int] = field(default_factory=dict)
    ambiguous: list[tuple[list[int], list[int]]] = field(default_factory=list)
    lone_predictions: list[int] = field(default_factory=list)
    lone_truths: list[int] = field(default_factory=list)


def _groups(
    sides: Sequence[dict[int, Name]], likeness: Callable[[Name], Hashable], by_folder: bool
) -> list[tuple[list[int], list[int]]]:
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate(sides):
        for position, name in names.items():
            groups[name.folders if by_folder else (), likeness(name)][side].append(position)
    return list(groups.values())


def _are_related(one: Name, other: Name) -> bool:
    """`val/a` may be `a` or `2024/val/a`, but not `train/a`. Likewise `a_val` is not `a_train`."""
    if one.tag and other.tag and one.tag != other.tag:
        return False
    return set(one.folders) <= set(other.folders) or set(other.folders) <= set(one.folders)


def pair_names(predicted: Sequence[str], truths: Sequence[str]) -> Pairing:
    """Pair relative paths, written with `/`. A name is paired only where there is one candidate each way."""
    sides = left, right = [dict(enumerate(map(Name.of, names))) for names in (predicted, truths)]
    pairing = Pairing()
    for by_folder in (True, False):
        for likeness in _LIKENESSES:
            # Equal extensions settle nothing unless the whole path is the same.
            if likeness is _LIKENESSES[0] and not by_folder:
                continue
            for ones, others in _groups(sides, likeness, by_folder):
                if len(ones) == len(others) == 1 and _are_related(left[ones[0]], right[others[0]]):
                    pairing.pairs[ones[0]] = others[0]
                    del left[ones[0]], right[others[0]]
    for ones, others in _groups(sides, _LIKENESSES[-1], by_folder=False):
        if ones and others and len(ones) + len(others) > 2:
            pairing.ambiguous.append((ones, others))
        else:
            pairing.lone_predictions += ones
            pairing.lone_truths += others
    return pairing


@dataclass
class Paired:
    truths: dict[int, MaskSource]
    """By position in the list of names."""
    unpaired: dict[int, str]
    """A sentence for each name without a truth."""
    ambiguous: list[str]
    unused: list[MaskSource]
    """The truths that no name asked for."""


def pair_with(names: Sequence[str], sources: Sequence[MaskSource]) -> Paired:
    pairing = pair_names(names, [source.name for source in sources])
    return Paired(
        {position: sources[pairing.pairs[position]] for position in sorted(pairing.pairs)},
        {
            position: f"{names[position]}: no truth has a name like it"
            for position in pairing.lone_predictions
        },
        [
            f"Ambiguous: {', '.join(names[one] for one in ones)} could go with "
            f"{', '.join(str(sources[other]) for other in others)}"
            for ones, others in pairing.ambiguous
        ],
        [sources[position] for position in pairing.lone_truths],
    )
