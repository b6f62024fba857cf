"""Masks as a caller passes them: paths, results, arrays and images."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.masks import HasMask
from acsfcm.io.masks.listing import Listing, list_masks, pair_with
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.own import Provenance
from acsfcm.io.masks.sources import MaskSource
from acsfcm.io.masks.stored import Grid, Stored, class_name, narrowed


def result_mask(
    role: str,
    labels: Any,
    instances: bool,
    names: Mapping[int, str] | None,
    ids: Mapping[int, int],
    grid: Grid | None = None,
) -> MaskSource:
    """Without `names`, the labels are the numbers of objects."""
    labels = narrowed(np.asarray(labels))
    stored = Stored(labels.reshape(-1, *labels.shape[-2:]), "result", is_exact=True, grid=grid)
    if names is not None:
        stored = stored.as_ours({} if instances else {n: class_name(text) for n, text in names.items()})
    return MaskSource(role, content=stored, provenance=Provenance(ids=ids) if ids else None)


def listing_of(mask: Any, role: str, options: MaskOptions) -> Listing:
    """An array is copied, so that the caller may reuse it while scores are still to be read."""
    if isinstance(mask, str | os.PathLike):
        return list_masks(Path(mask), options, predicted=role == "predicted")
    if isinstance(mask, HasMask):
        return Listing([mask.as_mask(role, options.instances)], is_single=True)
    return Listing([MaskSource(role, content=MaskSource(role, content=mask).read(options))], is_single=True)


def source_of(mask: Any, role: str, options: MaskOptions, image: Path | None = None) -> MaskSource:
    """One image's mask. Of several in a folder or a COCO file, it is the one that is named like the image."""
    listing = listing_of(mask, role, options)
    if listing.is_single:
        return listing.sources[0]
    if image and (found := pair_with([image.name], listing.sources).truths):
        return found[0]
    raise AcsfcmError(f"{os.fsdecode(mask)} holds the masks of several images, and one is needed")
