"""The saved-model format: JSON that a user can read, and edit to name or merge classes.

Version 2 adds taught classes, shading, inks, brief smoothing and features in depth. Other models are saved
as version 1.
"""

import json
import math
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from acsfcm import __version__
from acsfcm.errors import AcsfcmError
from acsfcm.features.backbone_weights import DEFAULT_MODEL
from acsfcm.features.colour import NEEDS_RGB
from acsfcm.features.deep import DeepBasis
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.filter_bank import MAX_OCTAVES, FilterBank
from acsfcm.features.levels import Levels
from acsfcm.features.smoothing import Noise
from acsfcm.features.unmixing import MAX_INKS, InkExtractor, Inks
from acsfcm.limits import MAX_BANDS, MAX_CLASSES, MAX_MODEL_MEGABYTES
from acsfcm.methods.json_fields import field, is_text, items, number, numbers, rows
from acsfcm.methods.teaching import Appearances, Projection, Recipe, Teaching
from acsfcm.settings import OPTIONS

if TYPE_CHECKING:
    from acsfcm.methods.model import Model

FORMAT, VERSION = "acsfcm-model", 2
_ADVICE = "Name a class by editing its name. Merge classes by giving them the same label."
_CLASS_KEYS, _TAUGHT_CLASS_KEYS = ("label", "name", "center"), ("label", "name", "id", "centers")


def _class_entries(model: "Model") -> list[dict[str, Any]]:
    if not model.taught:
        return [
            {"label": label, "name": model.names.get(label, ""), "center": centre}
            for label, centre in zip(model.labels, model.centers.tolist(), strict=True)
        ]
    return [
        {
            "label": label,
            "name": model.names.get(label, ""),
            "id": class_id,
            "centers": model.centers[np.equal(model.labels, label)].tolist(),
        }
        for label, class_id in model.taught.ids.items()
    ]


def _teaching_entry(taught: Teaching, feature_names: list[str]) -> dict[str, Any]:
    projection, appearances = taught.projection, taught.appearances
    return {
        "jitter": taught.recipe.jitter,
        "least_certainty": taught.least_certainty,
        "axes": [
            {"feature": name, "range": [low, high], "weights": weights.tolist()}
            for name, low, high, weights in zip(
                feature_names, projection.low, projection.high, projection.weights.T, strict=True
            )
        ],
        "appearances": {
            "features": [feature_names[index] for index in appearances.features],
            "scales": appearances.scales.tolist(),
            "centers": appearances.centres.tolist(),
        },
    }


def _least_version(model: "Model") -> int:
    extractor = model.extractor
    is_plain = type(extractor) is FeatureExtractor and extractor.dimensions == 2
    return 1 if is_plain and not model.shading and not (extractor.noise and extractor.noise.is_brief) else 2


def text(model: "Model") -> str:
    deep, taught = model.deep, model.taught
    document: dict[str, Any] = {
        "format": FORMAT,
        "format_version": _least_version(model),
        "acsfcm": __version__,
        "help": _ADVICE,
        **({"notes": taught.notes} if taught else {}),
        "classes": _class_entries(model),
        "m": model.m,
        "feature_scales": model.scales.tolist(),
        "features": asdict(model.extractor),
        "shading": model.shading,
        "taught": taught and _teaching_entry(taught, _feature_names(model.extractor, deep)),
        "deep": deep
        and {
            "model": DEFAULT_MODEL,  # not its folder: every copy of the weights is the same
            "scale": deep.scale,
            "mean": deep.mean.tolist(),
            "axes": deep.axes.tolist(),
        },
    }
    spread_out = json.dumps(document, indent=2, ensure_ascii=False)
    return re.sub(r"\[\n[-+\d.e,\s]+\]", lambda row: json.dumps(json.loads(row[0])), spread_out) + "\n"


def read(path: Path) -> dict[str, Any]:
    """The fields of a `Model`."""
    try:
        if path.stat().st_size > MAX_MODEL_MEGABYTES * 1e6:
            raise AcsfcmError(f"it is larger than {MAX_MODEL_MEGABYTES} MB")
        return _fields(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise AcsfcmError(f'"{max(set(keys), key=keys.count)}" is given twice in one place')
    return dict(pairs)


def _feature_names(extractor: FeatureExtractor, deep: DeepBasis | None) -> list[str]:
    return extractor.names + (deep.names if deep else [])


def _inks(inks: Any, bands: int) -> Inks:
    colours = rows(inks, "colours", bands)
    if len(colours) > MAX_INKS or (colours != colours.clip(0, 255).round()).any():
        raise AcsfcmError(f'"inks" must be at most {MAX_INKS} colours of whole numbers from 0 to 255')
    return Inks(tuple(map(tuple, colours.astype(int).tolist())), number(inks, "tolerance", 0, 255))


def _extractor(features: Any, is_taught: bool) -> FeatureExtractor:
    color = OPTIONS["color"].checked('"color"', field(features, "color"))
    bands = number(features, "bands", 1, MAX_BANDS, whole=True)
    if color in NEEDS_RGB and bands not in (1, 3):
        raise AcsfcmError(f'"color" {color} does not go with {bands} bands')
    low = number(field(features, "levels"), "low")
    levels = Levels(low, number(features["levels"], "high", math.nextafter(low, math.inf)))
    scale = None if field(features, "full_scale") is None else number(features, "full_scale", 1)
    dimensions = number({"dimensions": 2} | features, "dimensions", 2, 3, whole=True)
    if is_taught:
        octaves = number(features, "octaves", 1, MAX_OCTAVES, whole=True)
        return FilterBank(color, bands, scale, levels, dimensions=dimensions, octaves=octaves)
    if "inks" in features:
        return InkExtractor(color, bands, scale, levels, inks=_inks(features["inks"], bands))
    plain = FeatureExtractor(color, bands, scale, levels, dimensions=dimensions)
    noise = field(features, "noise")
    if noise is not None:
        sigmas = numbers(noise, "sigmas", plain.colour_count, low=1e-12)
        noise = Noise(
            tuple(sigmas.tolist()),
            number(noise, "speck_share", 0, 1),
            number(noise, "speck_gap", 0),
            noise.get("is_brief") is True,
        )
    return replace(
        plain,
        position_scale=number(features, "position_scale", 0),
        noise=noise,
        texture=number(features, "texture", 0, 1000),
    )


def _deep(deep: Any) -> DeepBasis | None:
    if deep is None:
        return None
    if not isinstance(field(deep, "model"), str):
        raise AcsfcmError('"deep" needs a model name')
    mean = numbers(deep, "mean")
    return DeepBasis(deep["model"], mean, rows(deep, "axes", len(mean)), number(deep, "scale", 0))


def _names(classes: list[Any], labels: list[int], known: tuple[str, ...]) -> dict[int, str]:
    names: dict[int, str] = {}
    for label, entry in zip(labels, classes, strict=True):
        if unknown := sorted(entry.keys() - set(known)):
            raise AcsfcmError(f'a class has "{unknown[0]}", and only {json.dumps(known)[1:-1]} are known')
        name = entry.get("name") or ""
        if not is_text(name):
            raise AcsfcmError(f"the name of label {label} must be text in quotes")
        if name.strip() and names.setdefault(label, name.strip()) != name.strip():
            raise AcsfcmError(f'label {label} is named both "{names[label]}" and "{name}"')
    return names


def _teaching(document: Any, labels: list[int], names: list[str], octaves: int, width: int) -> Teaching:
    taught, notes = document["taught"], document.get("notes", [])
    axes, usual = items(taught, "axes", len(names)), field(taught, "appearances")
    if [field(entry, "feature") for entry in axes] != names:
        raise AcsfcmError(f'"axes" must list the features in this order: {", ".join(names)}')
    low, high = np.array([numbers(entry, "range", 2) for entry in axes]).T
    weights = np.array([numbers(entry, "weights", width) for entry in axes]).T
    if not all(name in names for name in items(usual, "features")):
        raise AcsfcmError('"appearances" names a feature that the model does not have')
    seen = tuple(names.index(name) for name in usual["features"])
    if not (isinstance(notes, list) and all(map(is_text, notes))):
        raise AcsfcmError('"notes" must be a list of texts')
    ids: dict[int, int] = {}
    for label, entry in zip(labels, document["classes"], strict=True):
        ids.setdefault(label, number(entry, "id", 0, 2**31 - 1, whole=True))  # merged classes take the first
    return Teaching(
        ids,
        Projection(low, high, weights),
        Appearances(seen, numbers(usual, "scales", len(seen), low=0), rows(usual, "centers", len(seen))),
        Recipe(octaves, number(taught, "jitter", 0)),
        number(taught, "least_certainty", 0, 1),
        tuple(notes),
    )


def _fields(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise AcsfcmError("it is not an acsfcm model; --save model writes one")
    if (version := number(document, "format_version", 1, whole=True)) > VERSION:
        raise AcsfcmError(
            f"its format version is {version}, and this release reads up to {VERSION}; upgrade acsfcm"
        )
    extractor = _extractor(field(document, "features"), is_taught=document.get("taught") is not None)
    deep, classes, shading = (
        _deep(field(document, "deep")),
        field(document, "classes"),
        document.get("shading", False),
    )
    if not isinstance(classes, list) or not 1 <= len(classes) <= MAX_CLASSES:
        raise AcsfcmError(f'"classes" must be a list of 1 to {MAX_CLASSES} classes')
    if not isinstance(shading, bool):
        raise AcsfcmError('"shading" must be true or false')
    labels = [number(entry, "label", 1, MAX_CLASSES, whole=True) for entry in classes]
    feature_names, taught = _feature_names(extractor, deep), None
    if isinstance(extractor, FilterBank):
        scales = numbers(document, "feature_scales", low=0)
        taught = _teaching(document, labels, feature_names, extractor.octaves, len(scales))
        centres = [rows(entry, "centers", len(scales)) for entry in classes]
    else:
        scales = numbers(document, "feature_scales", len(feature_names), low=0)
        centres = [numbers(entry, "center", len(scales))[None] for entry in classes]
    if sum(map(len, centres)) > 2 * MAX_CLASSES:
        raise AcsfcmError(f"it has more than {2 * MAX_CLASSES} centres")
    return {
        "extractor": extractor,
        "centers": np.vstack(centres),
        "labels": tuple(label for label, own in zip(labels, centres, strict=True) for _ in own),
        "names": _names(classes, labels, _TAUGHT_CLASS_KEYS if taught else _CLASS_KEYS),
        "m": OPTIONS["m"].checked('"m"', field(document, "m")),
        "scales": scales,
        "deep": deep,
        "shading": shading,
        "taught": taught,
    }
