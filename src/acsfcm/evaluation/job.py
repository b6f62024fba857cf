"""Turn what the user passed into pairs of masks, and score them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.evaluation.masks.listing import Listing, list_masks
from acsfcm.evaluation.masks.sources import MaskSource, in_memory, is_path
from acsfcm.evaluation.masks.survey import survey_predictions
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.record import Comparison, Record
from acsfcm.evaluation.scores import Evaluation
from acsfcm.evaluation.steps import Scorer, pair_with

Track = Callable[[Sequence[Any]], Iterable[Any]]
"""Yields the items again, showing progress."""


@dataclass
class Pair:
    predicted: MaskSource
    truths: list[MaskSource]


def _listing(mask: Any, role: str, options: Options) -> Listing:
    if is_path(mask):
        return list_masks(Path(mask), options.instances)
    return Listing([in_memory(mask, role)], is_single=True)


def _people(truth: Any) -> list[Any]:
    """A list holds one truth a person, unless it is a mask written out as rows."""
    if not isinstance(truth, list | tuple):
        return [truth]
    if not truth:
        raise UsageError("The list of truths is empty.")
    first = truth[0]
    is_row = np.iterable(first) and not is_path(first) and np.isscalar(next(iter(first), None))
    return [truth] if is_row else list(truth)


def _summary(headline: str, problems: Sequence[str], most: int = 20) -> str:
    more = [f"and {len(problems) - most} more"] * (len(problems) > most)
    return "\n  ".join([headline, *problems[:most], *more])


class Job:
    """Pairs the masks and decides how to read them. Nothing is scored until `run`."""

    def __init__(self, predicted: Any, truth: Any, options: Options, name: str | None = None) -> None:
        self.options = options
        self.records: list[Record] = []
        listings = {"predicted": [_listing(predicted, "predicted", options)]}
        listings["truth"] = [_listing(person, "truth", options) for person in _people(truth)]
        self._pair(listings["predicted"][0], listings["truth"], name)

        self.scorer = Scorer.for_truths((source for pair in self.pairs for source in pair.truths), options)
        self._reading, scales = survey_predictions(
            (pair.predicted for pair in self.pairs), self.scorer.reading, options.as_stored
        )
        self._notes = {"predicted": list(self._reading.notes), "truth": list(self.scorer.reading.notes)}
        if scales > 1:
            self._notes["predicted"].append(
                f"Segmentation {options.scale or 1} of {scales}; --scale picks another."
            )
        for role, each in listings.items():
            if skipped := [file for listing in each for file in listing.passed_over]:
                self._notes[role].append(
                    f"Passed over {len(skipped)} that are not masks, such as {skipped[0]}."
                )
        self._check_comparable()

    def _pair(self, predictions: Listing, people: list[Listing], name: str | None) -> None:
        sources = predictions.sources
        if name is not None:
            if not predictions.is_single:
                raise UsageError("A name goes with one predicted mask, not with a folder of them.")
            sources = [replace(sources[0], name=name)]
        pairs = [Pair(source, []) for source in sources]
        self.problems = list(predictions.problems)
        for person in people:
            if predictions.is_single and person.is_single:
                pairs[0].truths += person.sources
                continue
            if name is None and sources and sources[0].path is None:
                raise UsageError("The truth holds several images; say which one this is with name=.")
            paired = pair_with([source.name for source in sources], person)
            for position, source in paired.truths.items():
                pairs[position].truths.append(source)
            # One file named against a whole folder asks for that image alone.
            self.problems += paired.problems if not (person.is_single and paired.truths) else []
            self.problems += paired.unused if not predictions.is_single else []
        self.pairs = sorted((pair for pair in pairs if pair.truths), key=lambda pair: pair.predicted.name)
        if not self.pairs:
            raise AcsfcmError(_summary("No prediction could be paired with a truth:", self.problems))
        if len(self.pairs) == 1:  # a lone pair is decoded once, and not again after the survey
            only = self.pairs[0]
            loaded = [
                replace(s, stored=s.read(self.options.instances)) for s in (only.predicted, *only.truths)
            ]
            self.pairs = [Pair(loaded[0], loaded[1:])]

    def _check_comparable(self) -> None:
        predicted, truth = self._reading, self.scorer.reading
        own, true = predicted.found - {0}, truth.found - truth.void - {0}
        if self.options.match != "none" or not own or not true or own & true:
            return
        if predicted.colored != truth.colored:
            raise AcsfcmError(
                "With --match none the labels must be the same, but one side has colours and the other "
                "numbers. Give each colour's number with --labelmap, or let the labels be matched."
            )
        self._notes["predicted"].append("No label above 0 is also in the truth; is --match none meant?")

    def compare(self, pair: Pair) -> Comparison:
        scales, scale = self._reading.read(pair.predicted), self.options.scale or 1
        if scale > len(scales):
            raise AcsfcmError(f"{pair.predicted}: there is no segmentation {scale}; it holds {len(scales)}")
        return self.scorer.compare(pair.predicted.name, scales[scale - 1], pair.truths)

    def run(self, track: Track = iter) -> Evaluation:
        """Score every pair. Those that fail leave `pairs`, and are named in the result's `problems`."""
        if len(self.pairs) == 1 and not self.options.matches_once:
            evaluation = Evaluation([self.compare(self.pairs[0])], self.scorer.reading, self.options)
        else:
            scored = []
            for pair in track(self.pairs):
                try:
                    self.records.append(self.compare(pair).record())
                    scored.append(pair)
                except AcsfcmError as error:
                    self.problems.append(str(error))
            if not scored:
                raise AcsfcmError(_summary("No image could be scored:", self.problems))
            self.pairs = scored
            evaluation = self.scorer.pool(self.records)
        evaluation.reading, evaluation.problems = self._notes, self.problems
        return evaluation


def evaluate(
    predicted: Any,
    truth: Any,
    *,
    match: str = "one-to-one",
    match_per: str = "image",
    ignore: int | str | Sequence[int | str] | None = None,
    instances: bool = False,
    labelmap: str | Path | None = None,
    scale: int | None = None,
    as_stored: bool = False,
    boundaries: bool = True,
    name: str | None = None,
    strict: bool = True,
) -> Evaluation:
    """Score a segmentation, or a folder of them, against ground truth.

    Parameters
    ----------
    predicted : result, array, PIL image or path
        A path is a mask, an annotation file or a folder. In a result, and in a mask that acsfcm
        wrote, 0 is "left out"; anywhere else it is an ordinary label.
    truth : the same, or a list of them
        A list holds one truth for each person who labelled the images.
    match : {"one-to-one", "many-to-one", "none"}
        How predicted labels become classes, for IoU, Dice and accuracy.
    match_per : {"image", "set"}
        Match anew in each image, or once for all.
    ignore : int, str or a list of them, optional
        True values, colours or class names to leave out, or "none". By default 255 is left out
        where it looks like void.
    instances : bool
        Labels are objects: read annotations by object instead of by category.
    labelmap : path, optional
        A CVAT labelmap.txt, or a list of class names. By default, one beside the truth.
    scale : int, optional
        Which segmentation to take from a predicted .mat file that holds several, from 1.
    as_stored : bool
        Take every value for a label, even if it looks like JPEG noise.
    boundaries : bool
        False skips the boundary scores, which take longest.
    name : str, optional
        The image's file name, to pick its truth from a folder or a COCO file.
    strict : bool
        Raise if a file is unpaired or unreadable. Otherwise it is listed in `problems`.

    Returns
    -------
    Evaluation
        `pri`, `vi`, `covering`, `boundary_f`, `mean_iou`, `dice`, `accuracy`, `ari` and more, with
        each image's own in `images`. For a single pair, a score is worked out when it is first read.
    """
    options = Options(match, match_per, ignore, instances, labelmap, scale, as_stored, boundaries)
    evaluation = Job(predicted, truth, options, name).run()
    if strict and evaluation.problems:
        headline = "Some files would be in no score (strict=False scores the others):"
        raise AcsfcmError(_summary(headline, evaluation.problems))
    return evaluation
