"""Pair predictions with truths by name, trying the strictest likeness first."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.pairing.naming import Name

_LIKENESSES = ("file", "stem", "source", "core", "bare")  # fields of `Name`


@dataclass
class Paired:
    truths: dict[int, MaskSource] = field(default_factory=dict)
    """By position in the list of names."""
    unpaired: dict[int, str] = field(default_factory=dict)
    """A sentence for each name without a truth."""
    ambiguous: list[str] = field(default_factory=list)
    unused: list[MaskSource] = field(default_factory=list)
    """The truths that no name asked for."""


def _groups(
    sides: list[dict[int, Name]], likeness: str, by_folder: bool
) -> list[tuple[list[int], list[int]]]:
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate(sides):
        for position, name in names.items():
            groups[name.folders if by_folder else (), getattr(name, likeness)][side].append(position)
    return list(groups.values())


def _are_related(one: Name, other: Name) -> bool:
    """`val/a` may be `a` or `2024/val/a`, but not `train/a`. Likewise `a_val` is not `a_train`."""
    if one.tag and other.tag and one.tag != other.tag:
        return False
    return set(one.folders) <= set(other.folders) or set(other.folders) <= set(one.folders)


def pair_with(names: Sequence[str], sources: Sequence[MaskSource]) -> Paired:
    """Pair relative paths, written with `/`. A name is paired only where there is one candidate each way."""
    left = dict(enumerate(map(Name.of, names)))
    right = dict(enumerate(Name.of(source.name) for source in sources))
    paired = Paired()
    # Equal extensions settle nothing unless the whole path is the same.
    for by_folder, likenesses in (True, _LIKENESSES), (False, _LIKENESSES[1:]):
        for likeness in likenesses:
            for ones, others in _groups([left, right], likeness, by_folder):
                if len(ones) == len(others) == 1 and _are_related(left[ones[0]], right[others[0]]):
                    paired.truths[ones[0]] = sources[others[0]]
                    del left[ones[0]], right[others[0]]
    paired.truths = dict(sorted(paired.truths.items()))
    for ones, others in _groups([left, right], "bare", by_folder=False):
        if ones and others and len(ones) + len(others) > 2:
            candidates = ", ".join(str(sources[other]) for other in others)
            paired.ambiguous.append(
                f"Ambiguous: {', '.join(names[n] for n in ones)} could go with {candidates}"
            )
        else:
            paired.unpaired |= {one: f"{names[one]}: no truth has a name like it" for one in ones}
            paired.unused += [sources[other] for other in others]
    return paired
