"""Know acsfcm's own masks: their labels under an editor's colours, and what their run said of them."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.core.output_table import named_like_output
from acsfcm.io.manifest import RECORD_FOLDER, file_digest, recorded
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.stored import Stored, class_name, relabel
from acsfcm.io.palette import TRANSPARENT, color_labels, distances, label_colours

_MOST_COLOURS = 255
_JPEG_DRIFT = 6  # levels


@dataclass(frozen=True)
class Provenance:
    """What the run that wrote a mask says of its labels."""

    names: Mapping[int, str] = field(default_factory=dict)
    ids: Mapping[int, int] = field(default_factory=dict)
    """For taught classes, the examples' own numbers."""
    is_shared: bool = False
    """One model made all the masks of the set, so that a label means the same in each."""
    has_labels: bool = True
    """False for `_ids.png`, in which 0 may be a class."""

    @classmethod
    def of_summary(cls, summary: Mapping[str, Any]) -> "Provenance":
        labels = summary["labels"]
        return cls(
            {each["label"]: class_name(each["name"]) for each in labels if each.get("name")},
            {each["label"]: each["id"] for each in labels if each.get("id") is not None},
            not {"model", "examples"}.isdisjoint(summary["settings"]),
        )

    @classmethod
    def of_record(cls, about: Mapping[str, Any]) -> "Provenance":
        names = {int(label): class_name(name) for label, name in about["names"].items()}
        return cls(names, {int(label): n for label, n in about.get("ids", {}).items()}, about["shared"])


class OwnFolder:
    """Our outputs among a folder's files, known from its hidden records, or else by their summaries."""

    def __init__(self, folder: Path, names: Collection[str]) -> None:
        self._folder, self._records, self._names = folder, recorded(folder), set(names)
        self.subfolders = {name.partition("/")[0] for name in self._records if "/" in name}
        self.subfolders -= {name for name in self.subfolders if (folder / name / RECORD_FOLDER).is_dir()}
        self._has_summaries = any(name.endswith("_summary.json") for name in names)
        self.outputs = {name for name in names if name in self._records or self._has_our_name(name)}

    def _has_our_name(self, name: str) -> bool:
        """A user's own `road_flat.png` is a mask, so more than its name must say that a file is ours."""
        kind, stem = named_like_output(name) or ("", "")
        if not kind or self._records:
            return name == "model.json"
        if kind == "mask":
            return self._has_summaries
        return any(f"{stem}_{end}" in self._names for end in ("mask.png", "mask.tif", "summary.json"))

    def _is_stale(self, name: str) -> bool:
        if not (record := self._records.get(name)):
            return False
        beside = {self._folder / image: stamp for image, stamp in record.about.get("inputs", {}).items()}
        # A large file's stamp is its size and date, which a copy would change.
        digests = {path: stamp for path, stamp in beside.items() if stamp.isalnum() and path.is_file()}
        return record.is_stale or any(file_digest(path) != digest for path, digest in digests.items())

    def masks(self, options: MaskOptions) -> dict[str, bool]:
        """The one output to score for each image, and whether even that one is stale."""
        kinds = ["mask", "ids", "alpha", "cutout", "coco"]
        if options.instances or options.threshold is not None:
            kinds.insert(0, "objects" if options.instances else "alpha")
        by_stem = defaultdict(list)
        for name in self.outputs:
            kind, stem = named_like_output(name) or ("", "")
            if kind in kinds and not name.endswith(".csv"):
                by_stem[stem].append((self._is_stale(name), kinds.index(kind), name))
        return {name: is_stale for is_stale, _, name in map(min, by_stem.values())}

    def provenance(self, name: str) -> Provenance | None:
        kind, stem = named_like_output(name) or ("", "")
        if name not in self.outputs or kind not in ("mask", "ids"):
            return None
        if (record := self._records.get(name)) and record.about and not record.is_stale:
            provenance = Provenance.of_record(record.about)
        else:
            try:
                summary = json.loads((self._folder / f"{stem}_summary.json").read_bytes())
                provenance = Provenance.of_summary(summary)
            except (OSError, ValueError, KeyError, TypeError, AttributeError):  # none, or another program's
                return None
        return provenance if kind == "mask" else Provenance(is_shared=True, has_labels=False)


def provenance_of(mask: Path) -> Provenance | None:
    if not (found := named_like_output(mask.name)):
        return None
    return OwnFolder(mask.parent, [mask.name, f"{found[1]}_summary.json"]).provenance(mask.name)


def with_own_labels(stored: Stored) -> Stored:
    """A mask in our palette with its labels back, however an editor has stored its colours."""
    if not stored.colored and stored.palette is None:
        return stored
    values, counts = stored.histogram
    if len(values) > 2 * _MOST_COLOURS:
        return stored
    shown = np.where(stored.shown == TRANSPARENT, 0, stored.shown)
    apart = distances(shown, color_labels(label_colours(_MOST_COLOURS)))
    is_ours = apart.min(axis=1) <= (_JPEG_DRIFT if stored.lossy else 0)
    # A few strokes in other colours do not make it another program's mask.
    if counts[is_ours & (apart.argmin(axis=1) > 0)].sum() <= counts[~is_ours].sum():
        return stored
    labels = np.where(is_ours, apart.argmin(axis=1), shown)
    layer = relabel(stored.labels, dict(zip(values.tolist(), labels.tolist(), strict=True)))
    return replace(stored, labels=layer, palette=None, colored=not is_ours.all()).as_ours({})
