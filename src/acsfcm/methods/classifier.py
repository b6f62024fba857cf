"""A model's classifier: labels and fuzzy memberships of feature vectors, from found or taught centres."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_CLASSES, AcsfcmError
from acsfcm.core.jit import F32x1, F32x2, I64x1, U16x1, exact_kernel
from acsfcm.core.json_fields import field, is_text, items, number, numbers, rows
from acsfcm.core.settings import OPTIONS
from acsfcm.engine.fcm import Assignment, Floats, assign
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.levels import Planes
from acsfcm.methods.labelling import Memberships, Tally

_BLOCK = 512
_WHOLLY_STRANGE = 2.5
_MOST_DOUBT = 0.98  # below 1, so that the label keeps the largest membership
_f32 = np.float32


@dataclass(frozen=True, eq=False)
class Classifier:
    """Fuzzy c-means assignment: a point has the label of its nearest centre."""

    centers: Floats
    """(centres, features), in the colour space's own units."""
    labels: tuple[int, ...]
    """The label that each centre gives. Centres with the same label are one class."""
    names: dict[int, str]
    m: float
    scales: Floats
    """What the adaptive distance multiplies each feature by; otherwise ones."""
    origin: Floats | float = 0.0
    unit: float = 1.0
    """Feature vectors are `(centers - origin) / unit`."""
    diameter: float | None = None
    """Of the typical object, in the examples' pixels, if they were numbered masks."""

    @classmethod
    def of(
        cls, features: FeatureExtractor, centres: Floats, m: float, scales: Floats | None = None
    ) -> "Classifier":
        """A class for each of these feature vectors."""
        origin, unit = features.origin(centres.shape[1]), features.unit
        scales = np.ones(centres.shape[1]) if scales is None else scales
        return cls(centres * unit + origin, tuple(range(1, len(centres) + 1)), {}, m, scales, origin, unit)

    @property
    def ids(self) -> dict[int, int]:
        """For classes that were taught, the examples' own number for each label."""
        return {}

    def axis_names(self, features: FeatureExtractor) -> list[str]:
        """What the centres' numbers stand for."""
        return features.all_names

    def is_unfamiliar(self, tally: Tally) -> bool:
        """Whether the picture with these totals is unlike any example."""
        return False

    @cached_property
    def _scaled_centres(self) -> Floats:
        return (self.centers - self.origin) / self.unit * self.scales

    @cached_property
    def _label_of(self) -> NDArray[np.uint16] | None:
        is_plain = self.labels == tuple(range(1, len(self.labels) + 1))
        return None if is_plain else np.array([0, *self.labels], np.uint16)

    def assign(self, points: Planes, memberships: Memberships) -> Assignment:
        """Label (features, count) points, which may be overwritten."""
        if (self.scales != 1).any():
            points *= self.scales.astype(np.float32)[:, None]
        wants_costs = memberships == "largest"
        if self._label_of is None:
            return assign(points, self._scaled_centres, self.m, memberships, wants_costs)
        found = assign(
            points, self._scaled_centres, self.m, "none" if memberships == "none" else "all", wants_costs
        )
        shares = found.memberships
        if len(shares):
            # A merged class is as near as its nearest centre, so the label keeps the largest membership.
            shares = np.zeros((max(self.labels), len(found.labels)), np.float32)
            for label, row in zip(self.labels, found.memberships, strict=True):
                np.maximum(shares[label - 1], row, out=shares[label - 1])
            shares /= shares.sum(axis=0)
        return Assignment(
            self._label_of[found.labels], found.costs, shares.max(axis=0)[None] if wants_costs else shares
        )

    def to_json(self, features: FeatureExtractor) -> dict[str, Any]:
        """Its entries in a model file."""
        classes = [
            {"label": label, "name": self.names.get(label, ""), "center": centre}
            for label, centre in zip(self.labels, self.centers.tolist(), strict=True)
        ]
        return {"classes": classes, "m": self.m, "feature_scales": self.scales.tolist(), "taught": None}

    @classmethod
    def from_json(cls, document: dict[str, Any], features: FeatureExtractor) -> Self:
        labels, names = labels_and_names(document, ("label", "name", "center"))
        scales = numbers(document, "feature_scales", len(features.all_names), low=0)
        centres = np.array([numbers(entry, "center", len(scales)) for entry in document["classes"]])
        m = OPTIONS["m"].checked('"m"', field(document, "m"))
        return cls(centres, tuple(labels), names, m, scales, features.origin(len(scales)), features.unit)


def labels_and_names(document: dict[str, Any], keys: Sequence[str]) -> tuple[list[int], dict[int, str]]:
    """Of the classes in a model file, whose entries may have these keys. Users edit both."""
    classes = field(document, "classes")
    if not isinstance(classes, list) or not 1 <= len(classes) <= MAX_CLASSES:
        raise AcsfcmError(f'"classes" must be a list of 1 to {MAX_CLASSES} classes')
    labels = [number(entry, "label", 1, MAX_CLASSES, whole=True) for entry in classes]
    names: dict[int, str] = {}
    for label, entry in zip(labels, classes, strict=True):
        if unknown := sorted(entry.keys() - set(keys)):
            raise AcsfcmError(f'a class has "{unknown[0]}", and only {json.dumps(keys)[1:-1]} are known')
        name = entry.get("name") or ""
        if not is_text(name):
            raise AcsfcmError(f"the name of label {label} must be text in quotes")
        if name.strip() and names.setdefault(label, name.strip()) != name.strip():
            raise AcsfcmError(f'label {label} is named both "{names[label]}" and "{name}"')
    return labels, names


@exact_kernel
def _project(features: F32x2, low: F32x1, high: F32x1, weights: F32x2, held: F32x2, places: F32x2) -> None:
    """`held` and `weights` are padded with zeros to a multiple of four features, which one sweep takes."""
    for start in range(0, places.shape[1], _BLOCK):
        size = min(_BLOCK, places.shape[1] - start)
        for feature in range(len(low)):
            values, row, least, most = features[feature, start:], held[feature], low[feature], high[feature]
            for i in range(size):
                row[i] = min(max(values[i], least), most) - least
        for axis in range(len(weights)):
            place = places[axis, start:]
            for i in range(size):
                place[i] = 0
            for first in range(0, len(held), 4):
                a, b, c, d = held[first], held[first + 1], held[first + 2], held[first + 3]
                four = weights[axis, first:]
                wa, wb, wc, wd = four[0], four[1], four[2], four[3]
                for i in range(size):
                    place[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])


@exact_kernel
def _add_by_class(of_centres: F32x2, owners: I64x1, shares: F32x2, largest: F32x1, labels: U16x1) -> None:
    """Add each centre's memberships to its row of `shares`, and find each point's largest."""
    best = np.empty(_BLOCK, np.float32)
    for start in range(0, len(labels), _BLOCK):
        size, most, block_labels = min(_BLOCK, len(labels) - start), largest[start:], labels[start:]
        for centre in range(len(owners)):
            part, total = of_centres[centre, start:], shares[owners[centre], start:]
            for i in range(size):
                total[i] += part[i]
        for i in range(size):
            most[i], best[i] = -1, 0
        for row in range(len(shares)):
            total, label = shares[row, start:], _f32(row + 1)
            for i in range(size):
                best[i] = max(best[i], label * _f32(total[i] > most[i]))
                most[i] = abs(max(most[i], total[i]))
        for i in range(size):
            block_labels[i] = np.int32(best[i])


def assign_by_class(
    places: Planes, centres: Floats, labels: Sequence[int], m: float
) -> tuple[Assignment, Planes]:
    """The class whose centres' memberships add up to most, with that sum; and every class's sum."""
    nearest, costs, of_centres = assign(places, centres, m, "all", costs=True)
    shares, largest = np.zeros((max(labels), len(costs)), np.float32), np.empty_like(costs)
    _add_by_class(of_centres, np.array(labels, np.int64) - 1, shares, largest, nearest)
    return Assignment(nearest, costs, largest[None]), shares


@dataclass(frozen=True, eq=False)
class Projection:
    """Weighted sums of features. Each is first held within the examples' range, so none is extrapolated."""

    low: Floats
    high: Floats
    weights: Floats
    """(axes, features), for what a feature has above `low`."""

    def places(self, features: Planes) -> Planes:
        """(axes, count) from (features, count). A point's place does not depend on the others."""
        weights = np.pad(self.weights, [(0, 0), (0, -len(self.low) % 4)]).astype(np.float32, order="C")
        held = np.zeros((weights.shape[1], _BLOCK), np.float32)
        places = np.empty((len(weights), features.shape[1]), np.float32)
        _project(features, self.low.astype(np.float32), self.high.astype(np.float32), weights, held, places)
        return places


@dataclass(frozen=True, eq=False)
class Appearances:
    """What the examples look like, whatever their class, in a few of the features."""

    features: tuple[int, ...]
    scales: Floats
    """Multiply those features, so that a pixel further than 1 from every centre begins to be strange."""
    centres: Floats

    def strangeness(self, features: Planes) -> Planes:
        """From 0 for a pixel like some example to 1 for one unlike any."""
        points = features[list(self.features)]
        points *= self.scales.astype(np.float32)[:, None]
        squares = assign(points, self.centres * self.scales, costs=True).costs
        # It rises slowly at first, since classes are learned to withstand some change of light or stain.
        return np.square(np.square(((np.sqrt(squares) - 1) / (_WHOLLY_STRANGE - 1)).clip(0, 1)))


def mean_certainty(sums: NDArray[Any], pixels: NDArray[Any]) -> float:
    """From each label's totals. Each counts by the root of its size, so a wide background hides none."""
    roots = np.sqrt(pixels[pixels > 0])
    return float((sums[pixels > 0] / roots).sum() / roots.sum()) if len(roots) else 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class TaughtClassifier(Classifier):
    """Several centres for each class, on learned axes. A class has the sum of its centres' memberships."""

    example_ids: dict[int, int]
    projection: Projection
    appearances: Appearances
    least_certainty: float
    """A picture whose `mean_certainty` is below this is unlike any example."""
    notes: tuple[str, ...] = ()
    """How the marks were read, and how well marks left out of the fit are recognised."""

    @property
    def ids(self) -> dict[int, int]:
        return self.example_ids

    def axis_names(self, features: FeatureExtractor) -> list[str]:
        return [f"axis {number}" for number in range(1, len(self.scales) + 1)]

    def is_unfamiliar(self, tally: Tally) -> bool:
        return mean_certainty(tally.certainty[1:], tally.pixels[1:]) < self.least_certainty

    def assign(self, points: Planes, memberships: Memberships) -> Assignment:
        """The more novel a point, the more evenly the classes share it."""
        found, shares = assign_by_class(self.projection.places(points), self.centers, self.labels, self.m)
        if memberships == "none":
            return found._replace(memberships=shares[:0])
        used = np.unique(self.labels) - 1
        strangeness = _f32(_MOST_DOUBT) * self.appearances.strangeness(points)
        for row in found.memberships if memberships == "largest" else (shares[index] for index in used):
            row += strangeness * (_f32(1 / len(used)) - row)
        return found if memberships == "largest" else found._replace(memberships=shares)

    def to_json(self, features: FeatureExtractor) -> dict[str, Any]:
        names, projection, appearances = features.all_names, self.projection, self.appearances
        classes = [
            {
                "label": label,
                "name": self.names.get(label, ""),
                "id": class_id,
                "centers": self.centers[np.equal(self.labels, label)].tolist(),
            }
            for label, class_id in self.ids.items()
        ]
        axes = zip(names, projection.low, projection.high, projection.weights.T.tolist(), strict=True)
        taught = {
            "diameter": self.diameter,
            "least_certainty": self.least_certainty,
            "axes": [
                {"feature": name, "range": [low, high], "weights": own} for name, low, high, own in axes
            ],
            "appearances": {
                "features": [names[index] for index in appearances.features],
                "scales": appearances.scales.tolist(),
                "centers": appearances.centres.tolist(),
            },
        }
        return super().to_json(features) | {"notes": self.notes, "classes": classes, "taught": taught}

    @classmethod
    def from_json(cls, document: dict[str, Any], features: FeatureExtractor) -> Self:
        labels, class_names = labels_and_names(document, ("label", "name", "id", "centers"))
        taught, notes, names = document["taught"], document.get("notes", []), features.all_names
        scales = numbers(document, "feature_scales", low=0)
        axes, usual = items(taught, "axes", len(names)), field(taught, "appearances")
        if [field(entry, "feature") for entry in axes] != names:
            raise AcsfcmError(f'"axes" must list the features in this order: {", ".join(names)}')
        if not all(name in names for name in items(usual, "features")):
            raise AcsfcmError('"appearances" names a feature that the model does not have')
        if not (isinstance(notes, list) and all(map(is_text, notes))):
            raise AcsfcmError('"notes" must be a list of texts')
        centres = [rows(entry, "centers", len(scales)) for entry in document["classes"]]
        if sum(map(len, centres)) > 2 * MAX_CLASSES:
            raise AcsfcmError(f"it has more than {2 * MAX_CLASSES} centres")
        ids: dict[int, int] = {}
        for label, entry in zip(labels, document["classes"], strict=True):
            ids.setdefault(label, number(entry, "id", 0, 2**31 - 1, whole=True))  # merged ones take the first
        low, high = np.array([numbers(entry, "range", 2) for entry in axes]).T
        weights = np.array([numbers(entry, "weights", len(scales)) for entry in axes]).T
        seen = tuple(map(names.index, usual["features"]))
        return cls(
            np.vstack(centres),
            tuple(label for label, own in zip(labels, centres, strict=True) for _ in own),
            class_names,
            OPTIONS["m"].checked('"m"', field(document, "m")),
            scales,
            example_ids=ids,
            projection=Projection(low, high, weights),
            appearances=Appearances(
                seen, numbers(usual, "scales", len(seen), low=0), rows(usual, "centers", len(seen))
            ),
            diameter=number(taught, "diameter", 1) if taught.get("diameter") else None,
            least_certainty=number(taught, "least_certainty", 0, 1),
            notes=tuple(notes),
        )
