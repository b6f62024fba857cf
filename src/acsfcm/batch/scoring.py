"""Score each image against its truth as it is segmented, with the steps of `evaluate`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation import SCORES, MaskSource, Record, Scorer
from acsfcm.evaluation.masks.listing import list_masks
from acsfcm.evaluation.masks.naming import Name
from acsfcm.evaluation.steps import pair_with
from acsfcm.jobs.saving import file_stamp


@dataclass(frozen=True)
class Truth:
    """One image's truth, and how to read it."""

    scorer: Scorer
    source: MaskSource
    stamp: str

    def score(self, name: str, labels: Any) -> dict[str, Any]:
        try:
            record = self.scorer.score(name, labels, self.source)
        except AcsfcmError as error:
            return {"score_error": str(error).replace(str(self.source), self.source.name)}
        pooled = self.scorer.pool([record])
        return {"record": record.to_json(), "scores": {key: getattr(pooled, key) for key in SCORES}}


class Truths:
    """The truths in a folder or COCO file, which may lie among the images in `folder`."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._listing = list_masks(path)
        self.paths = [path]
        """What must not be read as images."""
        if path.resolve() == folder.resolve():
            # A photo without a truth is listed as a mask too, so here the name must say which is which.
            masks = [source for source in self._listing.sources if _is_plainly_truth(source)]
            self._listing = replace(self._listing, sources=masks)
            self.paths = [source.path for source in masks if source.path]

    def pair(self, names: Sequence[str]) -> list[str]:
        """Decide how the truths of these images are read. Returns a sentence for each one without."""
        paired = pair_with(names, self._listing)
        if not paired.truths:
            raise AcsfcmError("\n  ".join(["No image could be paired with a truth:", *paired.problems[:10]]))
        self._sources = paired.truths
        self._scorer = Scorer.for_truths(paired.truths.values())
        reading = self._scorer.reading
        # What merely describes the set is left out, or one more image would have all scored again.
        rules = replace(reading, notes=(), found=frozenset(), void=frozenset()), sorted(reading.void)
        self._rules = hashlib.sha256(repr(rules).encode()).hexdigest()
        self._stamp_of = cache(_stamp)  # one COCO file holds every truth
        return paired.problems

    def of(self, position: int) -> Truth | None:
        if (source := self._sources.get(position)) is None:
            return None
        return Truth(self._scorer, source, f"{self._rules} {self._stamp_of(source.path)}")

    def pooled(self, records: Iterable[dict[str, Any]]) -> dict[str, Any] | None:
        if not (parts := list(map(Record.from_json, records))):
            return None
        evaluation = self._scorer.pool(parts)
        reading = " ".join(["Truth:", *evaluation.reading["truth"]])
        return evaluation.overall() | {"method": [reading, *evaluation.method]}


def _is_plainly_truth(source: MaskSource) -> bool:
    is_annotation = source.path is not None and source.path.suffix.lower() in (".json", ".mat", ".npy")
    return is_annotation or Name.of(source.name).says_mask


def _stamp(path: Path) -> str:
    try:
        return file_stamp(path)
    except AcsfcmError:  # scoring will say why
        return ""
