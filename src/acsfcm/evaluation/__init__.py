"""Score segmentations against ground truth."""

from acsfcm.evaluation.job import evaluate
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.record import Record
from acsfcm.evaluation.scores import SCORES, Evaluation, ImageScores
from acsfcm.evaluation.steps import Paired, Scorer, find_truths

__all__ = [
    "SCORES",
    "Evaluation",
    "ImageScores",
    "MaskSource",
    "Options",
    "Paired",
    "Record",
    "Scorer",
    "evaluate",
    "find_truths",
]
