"""Masks as a caller passes them: paths, results, arrays and images."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.grid import Grid
from acsfcm.evaluation.masks.sources import MaskSource
from acsfcm.evaluation.masks.stored import Stored, class_name, narrowed
from acsfcm.evaluation.options import Options
from acsfcm.evaluation.own import Provenance
from acsfcm.evaluation.pairing.listing import Listing, list_masks
from acsfcm.evaluation.pairing.pairs import pair_with


def _stored(mask: Any, name: str, options: Options) -> Stored:
    """The labels are copied, so that the caller may reuse the array while scores are still to be read."""
    if not hasattr(mask, "labels"):
        return MaskSource(name, content=mask).read(options)
    labels, grid, names = mask.labels, None, {}
    if hasattr(mask, "findings"):
        labels, grid, names = [page.labels for page in mask.pages], Grid.of(mask.source), mask.findings.names
    objects = getattr(mask, "objects", None) if options.instances else None
    labels = narrowed(np.asarray(objects.numbers if objects else labels))
    stored = Stored(labels.reshape(-1, *labels.shape[-2:]), "result", grid=grid)
    if objects:
        return stored
    return stored.as_ours({} if options.instances else {n: class_name(text) for n, text in names.items()})


def listing_of(mask: Any, role: str, options: Options) -> Listing:
    if isinstance(mask, str | os.PathLike):
        return list_masks(Path(mask), options, predicted=role == "predicted")
    model = getattr(mask, "model", None)
    provenance = Provenance(ids=model.taught.ids) if model and model.taught else None
    source = MaskSource(role, content=_stored(mask, role, options), provenance=provenance)
    return Listing([source], is_single=True)


def source_of(mask: Any, role: str, options: Options, image: Path | None = None) -> MaskSource:
    """One image's mask. Of several in a folder or a COCO file, it is the one that is named like the image."""
    listing = listing_of(mask, role, options)
    if listing.is_single:
        return listing.sources[0]
    if image and (found := pair_with([image.name], listing.sources).truths):
        return found[0]
    raise AcsfcmError(f"{os.fsdecode(mask)} holds the masks of several images, and one is needed")
