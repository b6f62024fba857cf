"""Score each image against its truth as it is segmented, with the steps of `evaluate`."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Image
from acsfcm.io.masks.encoding import Mask
from acsfcm.io.masks.listing import list_for_images, pair_with
from acsfcm.io.masks.own import Provenance
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import Grid
from acsfcm.jobs.inputs import file_stamp
from acsfcm.scores.evaluation import ImageScores
from acsfcm.scores.options import ScoringOptions
from acsfcm.scores.record import Record
from acsfcm.scores.scorer import Scorer, rematched


class Scored(NamedTuple):
    data: dict[str, Any]
    """JSON data: a "record", or a "score_error"."""
    truths: Sequence[tuple[np.ma.MaskedArray, dict[int, int]]] = ()
    """Each person's pages of classes, masked where void, and the class that each label was taken for."""


@dataclass(frozen=True)
class Truth:
    """One image's truth, and how to read it."""

    scorer: Scorer
    source: MaskSource
    stamp: str

    def score(self, name: str, labels: Any, summary: Mapping[str, Any], image: Image | None = None) -> Scored:
        """`labels` are ([pages,] height, width). `image` gives their place, on the earth or in a scanner."""
        pages = labels.reshape(-1, *labels.shape[-2:])
        grid = Grid.of(image) if image else Grid(pages.shape)
        provenance = Provenance.of_summary(summary)
        predicted = Mask(pages, frozenset({0}), name, grid, provenance.names)
        try:
            comparison = self.scorer.compare(name, predicted, [self.source], provenance.ids)
            record = comparison.record()
        except AcsfcmError as error:
            return Scored({"score_error": str(error).replace(str(self.source), self.source.name)})
        void = comparison.void()
        people = [np.ma.masked_array(own.labels, void).reshape(pages.shape) for own in comparison.truths]
        return Scored({"record": record.to_json()}, list(zip(people, comparison.matches, strict=True)))


class Truths:
    """The truths in a folder or COCO file, which may lie among the images in `folder`.

    With `once`, a label means the same in every image, and is matched once for the set.
    """

    def __init__(self, path: Path, folder: Path, once: bool = False) -> None:
        self._options = ScoringOptions(match_per="set" if once else "image")
        self._listing, self.paths = list_for_images(path, folder)
        """`paths` must not be read as images."""
        self.files = self._listing.files

    def pair(self, names: Sequence[str], examples: Collection[str] = ()) -> list[str]:
        """Decide how the truths of these images are read. Returns a sentence for each one without.

        The images named in `examples` were learned from, and stay out of the scores.
        """
        paired = pair_with(names, self._listing.sources)
        unpaired = [
            problem for position, problem in paired.unpaired.items() if names[position] not in examples
        ]
        problems = [*self._listing.problems, *unpaired, *paired.ambiguous]
        if not paired.truths:
            raise AcsfcmError("\n  ".join(["No image could be paired with a truth:", *problems[:10]]))
        self._sources = {at: source for at, source in paired.truths.items() if names[at] not in examples}
        self._left_out = len(paired.truths) - len(self._sources)
        if not self._sources:
            problems.append("every image with a truth served as an example")
        self._scorer = Scorer.for_truths(list(self._sources.values()), self._options)
        encoding = self._scorer.encoding
        # What merely describes the set is left out, or one more image would have all scored again.
        rules = replace(encoding, notes=(), found=frozenset(), void=frozenset(), refused={})
        self._rules = hashlib.sha256(repr((rules, sorted(encoding.void))).encode()).hexdigest()
        self._stamp_of = cache(_stamp)  # one COCO file holds every truth
        return problems

    def of(self, position: int) -> Truth | None:
        if (source := self._sources.get(position)) is None:
            return None
        is_refused = str(source) in self._scorer.encoding.refused
        return Truth(self._scorer, source, f"{self._rules} {is_refused} {self._stamp_of(source.path)}")

    def pooled(self, records: Iterable[dict[str, Any]]) -> dict[str, Any] | None:
        """The overall scores. This settles the set's matching, which `final` then applies."""
        if not (parts := list(map(Record.from_json, records))):
            return None
        self._matches = self._scorer.shared_matches(parts)
        evaluation = self._scorer.pool(parts)
        method = [" ".join(["Truth:", *evaluation.reading["truth"]]), *evaluation.method]
        if self._left_out:
            method.append(f"Images that served as examples ({self._left_out}) are in no score.")
        names = {str(score.label): score.name for score in evaluation.classes}
        return evaluation.overall() | {"method": method, "class_names": names}

    def final(self, record: dict[str, Any]) -> dict[str, Any]:
        """One image's scores, and the class that each of its labels was taken for."""
        part = Record.from_json(record)
        image = ImageScores(rematched(part, self._matches) if part.overlaps else part, self._scorer.encoding)
        matches = {str(label): match for label, match in image.matches.items()}
        return {"scores": {key: getattr(image, key) for key in image.keys}, "matches": matches}


def _stamp(path: Path) -> str:
    try:
        return file_stamp(path)
    except AcsfcmError:  # scoring will say why
        return ""
