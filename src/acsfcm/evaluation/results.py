"""Masks that a Python caller passes: results, arrays and images."""

from dataclasses import replace
from typing import Any

import numpy as np

from acsfcm.evaluation.grid import Grid
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import Stored, class_name, narrowed
from acsfcm.evaluation.options import Options


def source_of(mask: Any, name: str, options: Options) -> MaskSource:
    """The labels are copied, so that the caller may reuse the array while scores are still to be read."""
    if not hasattr(mask, "labels"):
        return MaskSource(name, content=MaskSource(name, content=mask).read(options))
    objects = getattr(mask, "objects", None) if options.instances else None
    if objects:
        labels = objects.numbers
    else:
        labels = [page.labels for page in mask.pages] if hasattr(mask, "findings") else mask.labels
    labels = narrowed(np.asarray(labels))
    stored = Stored((labels.reshape(-1, *labels.shape[-2:]),), "result")
    if hasattr(mask, "findings"):
        given = {} if options.instances else mask.findings.names
        names = {label: class_name(text) for label, text in given.items()}
        numbers = {text: label for label, text in names.items()}
        stored = replace(stored, grid=Grid.of(mask.source), names=names, numbers=numbers)
    return MaskSource(name, content=stored if objects else replace(stored, void=frozenset({0}), ours=True))
