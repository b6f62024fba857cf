"""Fitted classes, which can be applied to any picture of the same kind."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment, Floats, assign
from acsfcm.errors import AcsfcmError
from acsfcm.features.deep import DeepBasis
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.levels import Planes
from acsfcm.io.manifest import OutputManifest
from acsfcm.methods import model_file
from acsfcm.methods.labelling import Memberships
from acsfcm.methods.tally import Tally
from acsfcm.methods.teaching import Teaching

_UNFAMILIAR = "This image is unlike any example, so its labels are guesses. Mark it too, and learn again."


@dataclass(frozen=True, eq=False)
class Model:
    """Classes to reuse: pass one as `model=` to `acsfcm.segment`."""

    extractor: FeatureExtractor
    centers: Floats
    """(centres, features), in the colour space's own units; for taught classes, on their learned axes."""
    labels: tuple[int, ...]
    """The label that each centre gives. Centres with the same label are one class."""
    names: dict[int, str]
    m: float
    scales: Floats
    """What the adaptive distance multiplies each feature by; otherwise ones."""
    deep: DeepBasis | None = None
    shading: bool = False
    """Whether each image's light is evened before it is classified."""
    taught: Teaching | None = None
    """For classes that were learned from examples."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        return cls(**model_file.read(Path(path)))

    def to_json(self) -> str:
        return model_file.text(self)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write readable JSON. Without `overwrite`, a file that was edited, or is not ours, stays."""
        path, text = Path(path), self.to_json()
        manifest = OutputManifest(path.parent, f"model {path.name}", "model", overwrite)
        manifest.write({path.name: lambda partial: partial.write_text(text, encoding="utf-8")})

    @property
    def count(self) -> int:
        return max(self.labels)

    @property
    def feature_names(self) -> list[str]:
        """What the centres' numbers stand for."""
        if self.taught:
            return [f"axis {number}" for number in range(1, len(self.scales) + 1)]
        return self.extractor.names + (self.deep.names if self.deep else [])

    @property
    def label_centers(self) -> Floats:
        """Row i is the centre of label i + 1: the mean of its centres if it has several, NaN if none."""
        owners = np.arange(1, self.count + 1)[:, None] == np.array(self.labels)
        with np.errstate(invalid="ignore"):
            return (owners[..., None] * self.centers).sum(axis=1) / owners.sum(axis=1, keepdims=True)

    @cached_property
    def _engine_centres(self) -> Floats:
        return (self.centers - self.extractor.origin(len(self.scales))) / self.extractor.unit * self.scales

    @cached_property
    def _label_of(self) -> NDArray[np.uint16] | None:
        is_plain = self.labels == tuple(range(1, len(self.labels) + 1))
        return None if is_plain else np.array([0, *self.labels], np.uint16)

    def assign(self, points: Planes, memberships: Memberships) -> Assignment:
        """Label (features, count) points, which are used up unless the classes were taught."""
        if self.taught:
            return self.taught.assign(points, self.centers, self.labels, self.m, memberships)
        if (self.scales != 1).any():
            points *= self.scales.astype(np.float32)[:, None]
        wants_costs = memberships == "largest"
        if self._label_of is None:
            return assign(points, self._engine_centres, self.m, memberships, wants_costs)
        found = assign(
            points, self._engine_centres, self.m, "none" if memberships == "none" else "all", wants_costs
        )
        shares = found.memberships
        if len(shares):
            # A merged class is as near as its nearest centre, so the label keeps the largest membership.
            shares = np.zeros((self.count, len(found.labels)), np.float32)
            for label, row in zip(self.labels, found.memberships, strict=True):
                np.maximum(shares[label - 1], row, out=shares[label - 1])
            shares /= shares.sum(axis=0)
        return Assignment(
            self._label_of[found.labels], found.costs, shares.max(axis=0)[None] if wants_costs else shares
        )

    def is_unfamiliar(self, tally: Tally) -> bool:
        """Whether the picture with these totals is unlike any example."""
        least = self.taught.least_certainty if self.taught else 0.0
        return bool(tally.certainty[1:].sum() < least * tally.pixels[1:].sum())

    def notes_on(self, tally: Tally) -> tuple[str, ...]:
        """What the user should know about the picture with these totals."""
        return (_UNFAMILIAR,) if self.is_unfamiliar(tally) else ()


def as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    raise AcsfcmError(f"model must be a Model or the path of a saved one, not {type(model).__name__}.")
