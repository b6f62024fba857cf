"""Turn what the user passed into pairs of masks, and score them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.text import counted, some_of
from acsfcm.io.masks.given import listing_of
from acsfcm.io.masks.listing import Listing, pair_with
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.palette import FIRST_COLOR
from acsfcm.scores.evaluation import Evaluation
from acsfcm.scores.options import ScoringOptions
from acsfcm.scores.record import Comparison, Record
from acsfcm.scores.scorer import Scorer

Track = Callable[[Sequence[Any]], Iterable[Any]]
"""Yields the items again, showing progress."""


@dataclass
class Pair:
    predicted: MaskSource
    truths: list[MaskSource]


def _people(truth: Any) -> list[Any]:
    """A list holds one truth a person, unless it is a mask written out as rows."""
    if not isinstance(truth, list | tuple):
        return [truth]
    if not truth:
        raise UsageError("The list of truths is empty.")
    first = truth[0]
    is_row = np.iterable(first) and not isinstance(first, str) and np.isscalar(next(iter(first), None))
    return [truth] if is_row else list(truth)


def _summary(headline: str, problems: Sequence[str], most: int = 20) -> str:
    more = [f"and {len(problems) - most} more"] if len(problems) > most else []
    return "\n  ".join([headline, *problems[:most], *more])


class EvaluationJob:
    """Pairs the masks and decides how to read them. Nothing is scored until `run`."""

    def __init__(self, predicted: Any, truth: Any, options: ScoringOptions, name: str | None = None) -> None:
        self.options = options
        self.records: list[Record] = []
        listings = {"predicted": [listing_of(predicted, "predicted", options)]}
        listings["truth"] = [listing_of(person, "truth", options) for person in _people(truth)]
        self._pair(listings["predicted"][0], listings["truth"], name)

        predictions = [pair.predicted for pair in self.pairs]
        is_shared = all(source.provenance and source.provenance.is_shared for source in predictions)
        if is_shared and options.match_per is None and not options.instances and len(predictions) > 1:
            self.options = replace(options, match_per="set")
        self.scorer = Scorer.for_truths(
            [source for pair in self.pairs for source in pair.truths], self.options
        )
        self._encoding = self.scorer.encoding_of(predictions)
        self._notes = {"predicted": list(self._encoding.notes), "truth": list(self.scorer.encoding.notes)}
        for role, each in listings.items():
            if skipped := [file for listing in each for file in listing.passed_over]:
                self._notes[role].append(
                    f"Passed over {counted(len(skipped), 'other file')}: {some_of(skipped, 2)}."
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
            paired = pair_with([source.name for source in sources], person.sources)
            for position, source in paired.truths.items():
                pairs[position].truths.append(source)
            # One file named against a whole folder asks for that image alone.
            if not (person.is_single and paired.truths):
                self.problems += [*person.problems, *paired.unpaired.values(), *paired.ambiguous]
            if not predictions.is_single:
                self.problems += [f"{source}: no prediction has a name like it" for source in paired.unused]
        self.pairs = sorted((pair for pair in pairs if pair.truths), key=lambda pair: pair.predicted.name)
        if not self.pairs:
            raise AcsfcmError(_summary("No prediction could be paired with a truth:", self.problems))
        first = self.pairs[0]
        if (
            predictions.passed_over
            and first.predicted.provenance
            and first.predicted.path == first.truths[0].path
        ):
            raise AcsfcmError(
                f"{first.predicted} would be scored against itself. Choose the truths with a pattern, "
                "such as 'folder/*.png', or move them to a folder of their own."
            )
        if len(self.pairs) == 1:  # a lone pair is decoded once, and not again after the survey
            loaded = [
                source if source.needs_grid else replace(source, content=source.read(self.options))
                for source in (first.predicted, *first.truths)
            ]
            self.pairs = [Pair(loaded[0], loaded[1:])]

    def _check_comparable(self) -> None:
        predicted, truth = self._encoding, self.scorer.encoding
        own, true = predicted.found - {0}, truth.found - truth.void - {0}
        if self.options.match != "none" or not own or not true or own & true:
            return
        if predicted.names or self.pairs[0].predicted.provenance or self.scorer.white_as_class(predicted):
            return
        if (max(own) >= FIRST_COLOR) != (max(true) >= FIRST_COLOR):
            raise AcsfcmError(
                "With --match none the labels must be the same, but one side has colours and the other "
                "numbers. Give each colour's number with --labelmap, or let the labels be matched."
            )
        self._notes["predicted"].append("No label above 0 is also in the truth; is --match none meant?")

    def compare(self, pair: Pair) -> Comparison:
        grid = self.scorer.encoding.read(pair.truths[0])[0].grid if pair.predicted.needs_grid else None
        if grid and pair.truths[0].needs_grid:
            raise AcsfcmError(f"{pair.predicted}: GeoJSON has no size, so the other side must be a mask")
        scales, scale = self._encoding.read(pair.predicted, grid), self.options.scale or 1
        if scale > len(scales):
            raise AcsfcmError(f"{pair.predicted}: there is no segmentation {scale}; it holds {len(scales)}")
        provenance = pair.predicted.provenance
        numbers = provenance.ids if provenance else self.scorer.white_as_class(self._encoding)
        return self.scorer.compare(pair.predicted.name, scales[scale - 1], pair.truths, numbers)

    def run(self, track: Track = iter) -> Evaluation:
        """Score every pair. Those that fail leave `pairs`, and are named in the result's `problems`."""
        if len(self.pairs) == 1 and not self.options.matches_once:
            evaluation = Evaluation([self.compare(self.pairs[0])], self.scorer.encoding, self.options)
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
    match_per: str | None = None,
    ignore: int | str | Sequence[int | str] | None = None,
    instances: bool = False,
    labelmap: str | Path | None = None,
    class_field: str | None = None,
    scale: int | None = None,
    as_stored: bool = False,
    threshold: float | None = None,
    channel_axis: int | str | None = "auto",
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
    match_per : {"image", "set"}, optional
        Match anew in each image, or once for all. By default once for masks that one model made.
    ignore : int, str or a list of them, optional
        True values, colours or class names to leave out, or "none". What the files declare void
        is left out too. By default, so is 255 beside class numbers.
    instances : bool
        Labels are objects: read annotations by object, and add `object_f1` and `count_error`.
    labelmap : path, optional
        A CVAT labelmap.txt, or a list of class names. By default, one beside the truth.
    class_field : str, optional
        The property of GeoJSON polygons that holds their class.
    scale : int, optional
        Which segmentation to take from a predicted .mat file that holds several, from 1.
    as_stored : bool
        Take every value for a label, whatever it looks like.
    threshold : float, optional
        Where to cut a soft mask, a matte or a cut-out's alpha; 0.5 by default.
    channel_axis : 0, 2 or None, optional
        For an array or TIFF with three or four planes: the axis of its colours, or None for a stack.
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
    axis = "none" if channel_axis is None else channel_axis
    options = ScoringOptions(
        ignore,
        instances,
        labelmap,
        scale,
        as_stored,
        threshold,
        axis,
        class_field,
        match=match,
        match_per=match_per,
        boundaries=boundaries,
    )
    evaluation = EvaluationJob(predicted, truth, options, name).run()
    if strict and evaluation.problems:
        headline = "Some files would be in no score (strict=False scores the others):"
        raise AcsfcmError(_summary(headline, evaluation.problems))
    return evaluation
