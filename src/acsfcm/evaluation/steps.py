"""An evaluation in steps, for callers that score their images one at a time or in other processes.

`find_truths` pairs, `Scorer.for_truths` decides how to read, `score` gives records and `pool` adds them up.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.classes import class_sums, match_labels, without
from acsfcm.evaluation.masks.labelmap import Labelmap, find_labelmap, read_labelmap
from acsfcm.evaluation.masks.listing import Listing, list_masks
from acsfcm.evaluation.masks.reading import Mask, Reading
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import from_array
from acsfcm.evaluation.masks.survey import survey_truths
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.overlap import Overlap
from acsfcm.evaluation.pairing import pair_names
from acsfcm.evaluation.record import Comparison, Record
from acsfcm.evaluation.scores import Evaluation
from acsfcm.limits import MAX_CLASSES


@dataclass
class Paired:
    truths: dict[int, MaskSource] = field(default_factory=dict)
    """By position in the list of names."""
    problems: list[str] = field(default_factory=list)
    """Names without a truth, ambiguous names, and files that could not be listed."""
    unused: list[str] = field(default_factory=list)
    """A sentence for each truth that no name asked for."""


def pair_with(names: Sequence[str], listing: Listing) -> Paired:
    sources = listing.sources
    pairing = pair_names(names, [source.name for source in sources])
    problems = [f"{names[position]}: no truth has a name like it" for position in pairing.lone_predictions]
    problems += [
        f"Ambiguous: {', '.join(names[one] for one in ones)} could go with "
        f"{', '.join(str(sources[other]) for other in others)}"
        for ones, others in pairing.ambiguous
    ]
    return Paired(
        {position: sources[pairing.pairs[position]] for position in sorted(pairing.pairs)},
        listing.problems + problems,
        [f"{sources[position]}: no prediction has a name like it" for position in pairing.lone_truths],
    )


def find_truths(names: Sequence[str], truth: Path, instances: bool = False) -> Paired:
    """Pair photos' or masks' relative paths, written with `/`, with the truths in a folder or COCO file."""
    return pair_with(names, list_masks(truth, instances))


@dataclass(frozen=True)
class Scorer:
    """All that is decided once for a set. It is small, and can be pickled."""

    reading: Reading
    options: Options

    @classmethod
    def for_truths(cls, truths: Iterable[MaskSource], options: Options | None = None) -> "Scorer":
        """Read each truth once, to decide on colours, names, void and noise."""
        options, sources = options or Options(), list(truths)
        first = next((source.path for source in sources if source.path), None)
        path = Path(options.labelmap) if options.labelmap else first and find_labelmap(first)
        labelmap = read_labelmap(path) if path else Labelmap()
        return cls(
            survey_truths(sources, labelmap, options.ignored, options.instances, options.as_stored), options
        )

    def compare(self, name: str, predicted: Mask, truths: Iterable[MaskSource]) -> Comparison:
        people = [mask for source in truths for mask in self.reading.read(source)]
        return Comparison(name, predicted, people, self.options)

    def score(self, name: str, labels: Any, truth: MaskSource) -> Record:
        """Score a result's labels, (height, width) or (pages, height, width), in which 0 is left out."""
        predicted = Mask(from_array(labels, ours=True).layers[0], frozenset({0}), name)
        return self.compare(name, predicted, [truth]).record()

    def shared_matches(self, records: Sequence[Record]) -> dict[int, int]:
        """One matching for the whole set."""
        cells = [c for r in records for table in r.overlaps for c in table if c[0] not in r.unlabelled]
        return match_labels(Overlap.of_cells(cells), self.options.match) if cells else {}

    def pool(self, records: Sequence[Record]) -> Evaluation:
        if not records:
            raise AcsfcmError("No image could be scored.")
        if self.options.matches_once:
            matches = self.shared_matches(records)
            records = [_rematched(record, matches) for record in records]
        return Evaluation(records, self.reading, self.options)


def _rematched(record: Record, matches: dict[int, int]) -> Record:
    own = without(matches, record.unlabelled)
    tables = list(map(Overlap.of_cells, record.overlaps))
    return replace(record, classes=class_sums(tables, [own] * len(tables), MAX_CLASSES))
