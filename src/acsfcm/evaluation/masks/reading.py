"""How the masks of one set are read. `survey` decides it once, so that every image agrees."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.annotations import IGNORE
from acsfcm.evaluation.masks.colors import color_name
from acsfcm.evaluation.masks.noise import if_noisy, recover
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import Stored, as_shown, relabel
from acsfcm.evaluation.overlap import Labels

IGNORED_INSTANCE = -1


class Mask(NamedTuple):
    labels: Labels
    """(pages, height, width)"""
    void: frozenset[int]
    """In a truth, the labels that are not scored. In a prediction, those that name no class."""
    source: str


@dataclass(frozen=True)
class Reading:
    instances: bool = False
    denoise: bool = False
    levels: tuple[int, ...] = ()
    """The real values, to which those of a noisy mask are moved."""
    by_color: bool = False
    """Palette masks are read by their colours, not their indices."""
    white: int = 1
    """The value of white in a 1-bit mask."""
    classes: dict[int, int] = field(default_factory=dict)
    """The class of each stored value or colour label, where it is not that value itself."""
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, int] = field(default_factory=dict)
    """The class of each colour label that the set is known to use."""
    found: frozenset[int] = frozenset()
    """The classes that occur."""
    colored: bool = False
    void: frozenset[int] = frozenset()
    notes: tuple[str, ...] = ()
    """All of the above, in sentences for the user."""

    def name_of(self, label: int) -> str:
        return self.names.get(label) or (color_name(label) if self.colored else str(label))

    def read(self, source: MaskSource) -> list[Mask]:
        """One mask for each person or scale."""
        stored = source.read(self.instances)
        try:
            layers = self._layers(stored)
        except AcsfcmError as error:
            raise AcsfcmError(f"{source}: {error}") from None
        void = self.void | {0} if stored.ours else self.void
        return [Mask(labels, void, str(source)) for labels in layers]

    def _layers(self, stored: Stored) -> list[Labels]:
        if stored.ours:
            return list(stored.layers)
        if stored.instances:
            mapping = {value: IGNORED_INSTANCE for value, name in stored.names.items() if name == IGNORE}
        elif stored.names:
            numbers = {name: number for number, name in self.names.items()}
            mapping = {value: numbers[name] for value, name in stored.names.items()}
        else:
            if self.denoise and (noisy := if_noisy(stored)):
                stored = replace(noisy, layers=(recover(noisy, self.levels),))
            elif self.by_color:
                stored = as_shown(stored)
            mapping = (
                self.classes | {1: self.classes.get(self.white, self.white)}
                if stored.bilevel
                else self.classes
            )
        return [relabel(labels, mapping) for labels in stored.layers]
