"""Write an evaluation's tables, and a picture of each image's errors."""

import re
from functools import partial
from pathlib import Path

from acsfcm.evaluation.classes import without
from acsfcm.evaluation.job import Job, Pair
from acsfcm.evaluation.picture import draw_errors
from acsfcm.evaluation.scores import ClassScore, Evaluation
from acsfcm.io.manifest import OutputManifest, Writer
from acsfcm.io.names import suffix_of
from acsfcm.io.spreadsheet import write_csv

OVERALL = "(overall)"
_TABLES = ("scores.csv", "class_scores.csv", "confusion.csv")
_LONGEST_NAME = 200  # bytes; file systems allow 255
_DRAWING_THREADS = 4  # each holds a pair of masks


def _picture_names(pairs: list[Pair]) -> list[str]:
    """One flat folder: a name from a COCO file must not choose where we write."""
    names: dict[str, str] = {}
    for pair in pairs:
        name = pair.predicted.name
        stem = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "-", name.removesuffix(suffix_of(name)))
        stem = stem.removesuffix("_mask").lstrip(".-")
        stem = stem.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
        free, number = f"{stem}_errors.png", 1
        while free.casefold() in names:
            number += 1
            free = f"{stem} ({number})_errors.png"
        names[free.casefold()] = free
    return list(names.values())


def _tables(evaluation: Evaluation) -> dict[str, Writer]:
    everything = [*((image.name, image) for image in evaluation.images), (OVERALL, evaluation)]
    scores = ([name, *(getattr(each, key) for key in evaluation.keys)] for name, each in everything)
    tables: list[Writer] = [partial(write_csv, header=["name", *evaluation.keys], rows=scores)]
    if evaluation.classes:
        classes = ([name, *score] for name, each in everything for score in each.classes)
        tables.append(partial(write_csv, header=["image", *ClassScore._fields], rows=classes))
    if (confusion := evaluation.confusion) is not None:
        names = [score.name for score in evaluation.classes]
        rows = ([name, *row] for name, row in zip(names, confusion.tolist(), strict=True))
        tables.append(partial(write_csv, header=["true \\ predicted", *names, "(no class)"], rows=rows))
    return dict(zip(_TABLES, tables, strict=False))


class Outputs:
    """Made before the job runs, so that a file of the user's in the way stops it at once."""

    def __init__(self, job: Job, folder: Path, source: Path, overwrite: bool = False) -> None:
        self._job = job
        read = {each.path for pair in job.pairs for each in (pair.predicted, *pair.truths) if each.path}
        self._files = OutputManifest(folder, "/evaluation", source, overwrite, inputs=read)
        self._files.check([*_TABLES, *_picture_names(job.pairs)])

    @property
    def remaining_note(self) -> str | None:
        return self._files.remaining_note()

    def write(self, evaluation: Evaluation) -> list[Path]:
        job = self._job
        shared = job.scorer.shared_matches(job.records) if job.options.matches_once else None

        def draw(pair: Pair, path: Path) -> None:
            comparison = job.compare(pair)  # read again, so that no pixels are held in between
            matches = comparison.matches[0] if shared is None else without(shared, comparison.unlabelled)
            draw_errors(comparison, matches).save(path, "PNG", compress_level=3)

        pictures = zip(_picture_names(job.pairs), job.pairs, strict=True)
        writers = _tables(evaluation) | {name: partial(draw, pair) for name, pair in pictures}
        return self._files.write(writers, threads=_DRAWING_THREADS)
