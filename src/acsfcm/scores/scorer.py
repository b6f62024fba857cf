"""Score the images of a set one at a time, perhaps in other processes, and pool their records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from acsfcm.core.errors import MAX_CLASSES, AcsfcmError
from acsfcm.io.masks.class_list import ClassList, class_list_for
from acsfcm.io.masks.encoding import WHITES, Encoding, Mask
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import BACKGROUND
from acsfcm.io.masks.survey import survey
from acsfcm.io.palette import FIRST_COLOR, TRANSPARENT
from acsfcm.scores.classes import NO_CLASS, class_sums, match_labels, without
from acsfcm.scores.evaluation import Evaluation
from acsfcm.scores.options import ScoringOptions
from acsfcm.scores.overlap import Overlap
from acsfcm.scores.record import Comparison, Record

_SUBJECT = "subject"


@dataclass(frozen=True)
class Scorer:
    """All that is decided once for a set of truths. It is small, and can be pickled."""

    encoding: Encoding
    options: ScoringOptions
    class_list: Path | None = None

    @classmethod
    def for_truths(cls, truths: Sequence[MaskSource], options: ScoringOptions) -> "Scorer":
        listed = class_list_for(truths, options)
        return cls(survey(truths, Encoding(options), listed, is_truth=True), options, listed.path)

    def encoding_of(self, predictions: Sequence[MaskSource]) -> Encoding:
        """Colours are read as the truth's are. Numbers get names only from a class list of their own."""
        listed = class_list_for(predictions, replace(self.options, labelmap=None))
        if listed.path is None or (self.class_list and listed.path.samefile(self.class_list)):
            listed = ClassList()
        listed = replace(listed, colors=listed.colors or self.encoding.colors)
        start = Encoding(self.options, by_alpha=bool(self._two_classes) and not self.options.as_stored)
        return survey(predictions, start, listed, is_truth=False)

    @property
    def _two_classes(self) -> tuple[int, int] | None:
        """The truth's background and foreground, if that is all it has."""
        background = self.encoding.background
        others = self.encoding.found - self.encoding.void - {background}
        return (background, min(others)) if len(others) == 1 and not self.options.instances else None

    def white_as_class(self, predicted: Encoding) -> dict[int, int]:
        """Unmatched, black is the background and white the one other class. 1 may be a class number."""
        two = self._two_classes
        if self.options.match != "none" or not two or not predicted.white:
            return {}
        return {0: two[0], predicted.white: two[1]} if predicted.white != 1 or two[1] in WHITES else {}

    def _matched_by_name(self, predicted: Mask) -> dict[int, int]:
        encoding, is_unmatched = self.encoding, self.options.match == "none"
        colors = [label for label in encoding.found if FIRST_COLOR <= label < TRANSPARENT]
        numbers = {encoding.name_of(label).casefold(): label for label in [*encoding.names, *colors]}
        named = {label: numbers.get(name.casefold()) for label, name in predicted.names.items()}
        backgrounds = {label for label, name in predicted.names.items() if name == BACKGROUND}
        is_subject = set(predicted.names.values()) == {_SUBJECT, BACKGROUND}
        is_one_class = len(named) == 2 and len(backgrounds) == 1
        if (two := self._two_classes) and is_one_class and (is_subject or (is_unmatched and not numbers)):
            return {label: two[0] if label in backgrounds else two[1] for label in named}
        if is_unmatched and numbers:
            return {label: NO_CLASS if match is None else match for label, match in named.items()}
        if is_unmatched:
            return dict.fromkeys(backgrounds, 0)
        shared = {label: match for label, match in named.items() if match is not None}
        # Every annotation has a background, so that name alone does not show that the classes are the same.
        return shared if shared.keys() - backgrounds else {}

    def compare(
        self, name: str, predicted: Mask, truths: Sequence[MaskSource], numbers: Mapping[int, int]
    ) -> Comparison:
        """`numbers` has the class number that each label stands for, such as the examples' own."""
        people = [mask for source in truths for mask in self.encoding.read(source, predicted.grid)]
        are_true = set(numbers.values()) >= self.encoding.found - self.encoding.void and not predicted.names
        known = dict(numbers) if are_true or self.options.match == "none" else {}
        return Comparison(name, predicted, people, known | self._matched_by_name(predicted), self.options)

    def shared_matches(self, records: Sequence[Record]) -> dict[int, int]:
        """One matching for the whole set."""
        cells = [c for r in records for table in r.overlaps for c in table if c[0] not in r.unlabelled]
        by_name = dict(pair for record in records for pair in record.named)
        return match_labels(Overlap.of_cells(cells), self.options.match, (), by_name) if cells else {}

    def pool(self, records: Sequence[Record]) -> Evaluation:
        if not records:
            raise AcsfcmError("No image could be scored.")
        if self.options.matches_once:
            matches = self.shared_matches(records)
            records = [rematched(record, matches) for record in records]
        return Evaluation(records, self.encoding, self.options)


def rematched(record: Record, matches: dict[int, int]) -> Record:
    own = without(matches, record.unlabelled)
    tables = list(map(Overlap.of_cells, record.overlaps))
    return replace(record, classes=class_sums(tables, [own] * len(tables), MAX_CLASSES))
