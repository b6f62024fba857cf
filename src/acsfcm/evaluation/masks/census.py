"""One pass over a set of masks, gathering what deciding how to read them needs, and no pixels."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.noise import find_classes, if_noisy
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import Stored

_MOST_VALUES = 100_000  # past this they are object numbers, and one more mask decides nothing


@dataclass
class Census:
    kinds: Counter[str] = field(default_factory=Counter)
    values: set[int] = field(default_factory=set)
    """Of clean grey and colour masks."""
    palette: set[tuple[int, int]] = field(default_factory=set)
    """The (index, colour label) pairs in use."""
    palette_repeats: bool = False
    """Some mask shows two labels in one colour."""
    recovered: Counter[int] = field(default_factory=Counter)
    """The real values of noisy masks, by the number of masks."""
    categories: set[str] = field(default_factory=set)
    numbers: dict[str, int] = field(default_factory=dict)
    noisy: int = 0
    ours: int = 0
    most_layers: int = 0
    bilevel: bool = False
    colored: bool = False

    def add(self, stored: Stored, as_stored: bool) -> None:
        self.kinds[stored.kind] += 1
        self.most_layers = max(self.most_layers, len(stored.layers))
        if stored.ours:
            self.ours += 1
        elif stored.names:
            self.categories.update(stored.names.values())
            self.numbers.update(stored.numbers)
        elif stored.bilevel:
            self.bilevel = True
        elif not as_stored and (noisy := if_noisy(stored)):
            self.noisy += 1
            self.colored |= noisy.colored
            self.recovered.update(find_classes(noisy))
        elif stored.palette is not None:
            indices = stored.histogram[0]
            colors = stored.palette[indices].tolist()
            self.palette.update(zip(indices.tolist(), colors, strict=True))
            self.palette_repeats |= len(set(colors)) < len(colors)
        else:
            self.colored |= stored.colored
            if len(self.values) < _MOST_VALUES:
                self.values.update(stored.histogram[0].tolist())


def take_census(sources: Iterable[MaskSource], instances: bool, as_stored: bool) -> Census:
    census = Census()
    for source in sources:
        with suppress(AcsfcmError):  # it is raised again, and reported, when that image is scored
            census.add(source.read(instances), as_stored)
    return census
