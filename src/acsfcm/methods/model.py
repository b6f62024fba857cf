"""Fitted classes, and their file: JSON that a user can read, and edit to name or merge classes.

Version 2 of the file adds taught classes, shading, inks, brief smoothing and features in depth, and
version 3 a choice of bands and, for taught classes, ridges, the pixel size and the brightness.
A model is saved in the oldest version that can hold it.
"""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm import __version__
from acsfcm.core.errors import MAX_MODEL_MEGABYTES, AcsfcmError
from acsfcm.core.json_fields import field, number
from acsfcm.engine.fcm import Floats
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.unmixing import InkExtractor
from acsfcm.io.manifest import OutputManifest
from acsfcm.methods.classifier import Classifier, TaughtClassifier

FORMAT, VERSION = "acsfcm-model", 3
_ADVICE = "Name a class by editing its name. Merge classes by giving them the same label."
_ORDER = ("notes", "classes", "m", "feature_scales", "features", "shading", "taught", "deep")


@dataclass(frozen=True, eq=False)
class Model:
    """Classes to reuse: pass one as `model=` to `acsfcm.segment`."""

    features: FeatureExtractor
    classifier: Classifier

    @property
    def centers(self) -> Floats:
        """(centres, features), in the colour space's own units; for taught classes, on their learned axes."""
        return self.classifier.centers

    @property
    def labels(self) -> tuple[int, ...]:
        """The label that each centre gives."""
        return self.classifier.labels

    @property
    def names(self) -> dict[int, str]:
        return self.classifier.names

    @property
    def m(self) -> float:
        return self.classifier.m

    @property
    def count(self) -> int:
        return max(self.labels)

    @property
    def taught(self) -> TaughtClassifier | None:
        """The classifier, if it was learned from examples. Its `notes` say how well that went."""
        return self.classifier if isinstance(self.classifier, TaughtClassifier) else None

    @property
    def label_centers(self) -> Floats:
        """Row i is the centre of label i + 1: the mean of its centres if it has several, NaN if none."""
        owners = np.arange(1, self.count + 1)[:, None] == np.array(self.labels)
        with np.errstate(invalid="ignore"):
            return (owners[..., None] * self.centers).sum(axis=1) / owners.sum(axis=1, keepdims=True)

    def to_json(self) -> str:
        header = {"format": FORMAT, "format_version": self.features.format_version, "acsfcm": __version__}
        entries = self.features.to_json() | self.classifier.to_json(self.features)
        document = header | {"help": _ADVICE} | {key: entries[key] for key in _ORDER if key in entries}
        spread_out = json.dumps(document, indent=2, ensure_ascii=False)
        return re.sub(r"\[\n[-+\d.e,\s]+\]", lambda row: json.dumps(json.loads(row[0])), spread_out) + "\n"

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write readable JSON. Without `overwrite`, a file that was edited, or is not ours, stays."""
        path, text = Path(path), self.to_json()
        manifest = OutputManifest(path.parent, f"model {path.name}", "model", overwrite)
        manifest.write({path.name: lambda partial: partial.write_text(text, encoding="utf-8")})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        path = Path(path)
        try:
            if path.stat().st_size > MAX_MODEL_MEGABYTES * 1e6:
                raise AcsfcmError(f"it is larger than {MAX_MODEL_MEGABYTES} MB")
            return cls._from_json(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
        except OSError as error:
            reason = error.strerror or str(error)
        except json.JSONDecodeError as error:
            reason = f"it is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})"
        except UnicodeDecodeError:
            reason = "it is not JSON text in UTF-8"
        except RecursionError:
            reason = "it is nested too deeply"
        except AcsfcmError as error:
            reason = str(error).removesuffix(".")
        raise AcsfcmError(f"Cannot use the model {path}: {reason}.")

    @classmethod
    def _from_json(cls, document: Any) -> "Model":
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise AcsfcmError("it is not an acsfcm model; --save model writes one")
        if (version := number(document, "format_version", 1, whole=True)) > VERSION:
            raise AcsfcmError(
                f"its format version is {version}, and this release reads up to {VERSION}; upgrade acsfcm"
            )
        if document.get("taught") is not None:
            bank = FilterBank.from_json(document)
            return cls(bank, TaughtClassifier.from_json(document, bank))
        has_inks = isinstance(stored := field(document, "features"), dict) and "inks" in stored
        features = (InkExtractor if has_inks else FeatureExtractor).from_json(document)
        return cls(features, Classifier.from_json(document, features))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise AcsfcmError(f'"{max(set(keys), key=keys.count)}" is given twice in one place')
    return dict(pairs)


def as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    raise AcsfcmError(f"model must be a Model or the path of a saved one, not {type(model).__name__}.")
