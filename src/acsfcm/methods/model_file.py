"""The saved-model format: JSON that a user can read, and edit to name or merge classes."""

import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm import __version__
from acsfcm.engine.fcm import Floats
from acsfcm.errors import AcsfcmError
from acsfcm.features.colour import NEEDS_RGB
from acsfcm.features.deep import DeepBasis
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.levels import Levels
from acsfcm.features.smoothing import Noise
from acsfcm.limits import MAX_BANDS, MAX_CLASSES, MAX_MODEL_MEGABYTES
from acsfcm.settings import OPTIONS

FORMAT, VERSION = "acsfcm-model", 1
_ADVICE = "Name a class by editing its name. Merge classes by giving them the same label."
_CLASS_KEYS = {"label", "name", "center"}


def text(
    extractor: FeatureExtractor,
    centers: Floats,
    labels: tuple[int, ...],
    names: dict[int, str],
    m: float,
    scales: Floats,
    deep: DeepBasis | None,
) -> str:
    document = {
        "format": FORMAT,
        "format_version": VERSION,
        "acsfcm": __version__,
        "help": _ADVICE,
        "classes": [
            {"label": label, "name": names.get(label, ""), "center": centre}
            for label, centre in zip(labels, centers.tolist(), strict=True)
        ],
        "m": m,
        "feature_scales": scales.tolist(),
        "features": asdict(extractor),
        "deep": deep
        and {
            "model": deep.model,
            "scale": deep.scale,
            "mean": deep.mean.tolist(),
            "axes": deep.axes.tolist(),
        },
    }
    spread_out = json.dumps(document, indent=2, ensure_ascii=False)
    return (
        re.sub(r"\[\n[-+\d.e,\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), spread_out) + "\n"
    )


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


def _get(parent: Any, key: str) -> Any:
    if not isinstance(parent, dict) or key not in parent:
        raise AcsfcmError(f'"{key}" is missing')
    return parent[key]


def _number(parent: Any, key: str, low: float = -1e300, high: float = 1e300, whole: bool = False) -> Any:
    value = _get(parent, key)
    if type(value) not in (int, float) or not low <= value <= high or (whole and value != int(value)):
        bounds = (
            f" from {low:g} to {high:g}" if high < 1e300 else f" of at least {low:g}" if low > -1e300 else ""
        )
        raise AcsfcmError(f'"{key}" must be a {"whole " * whole}number{bounds}, not {json.dumps(value)}')
    return int(value) if whole else float(value)


def _numbers(values: Any, key: str, length: int | None = None, low: float = -1e300) -> Floats:
    if not isinstance(values, list) or not values or len(values) != (length or len(values)):
        raise AcsfcmError(f'"{key}" must be a list of {length or "some"} numbers')
    return np.array([_number({key: value}, key, low) for value in values])


def _extractor(features: Any) -> FeatureExtractor:
    color = OPTIONS["color"].checked('"color"', _get(features, "color"))
    bands = _number(features, "bands", 1, MAX_BANDS, whole=True)
    if color in NEEDS_RGB and bands not in (1, 3):
        raise AcsfcmError(f'"color" {color} does not go with {bands} bands')
    low = _number(_get(features, "levels"), "low")
    levels = Levels(low, _number(features["levels"], "high", math.nextafter(low, math.inf)))
    scale = None if _get(features, "full_scale") is None else _number(features, "full_scale", 1)
    plain = FeatureExtractor(color, bands, scale, levels)
    noise = _get(features, "noise")
    if noise is not None:
        sigmas = _numbers(_get(noise, "sigmas"), "sigmas", plain.colour_count, low=1e-12)
        noise = Noise(
            tuple(sigmas.tolist()), _number(noise, "speck_share", 0, 1), _number(noise, "speck_gap", 0)
        )
    return FeatureExtractor(
        color,
        bands,
        scale,
        levels,
        _number(features, "position_scale", 0),
        noise,
        _number(features, "texture", 0, 1000),
    )


def _deep(deep: Any) -> DeepBasis | None:
    if deep is None:
        return None
    mean, axes = _numbers(_get(deep, "mean"), "mean"), _get(deep, "axes")
    if not isinstance(axes, list) or not axes or not isinstance(_get(deep, "model"), str):
        raise AcsfcmError('"deep" needs a model name and a list of axes')
    return DeepBasis(
        deep["model"],
        mean,
        np.array([_numbers(axis, "axes", len(mean)) for axis in axes]),
        _number(deep, "scale", 0),
    )


def _names(classes: list[Any], labels: tuple[int, ...]) -> dict[int, str]:
    names: dict[int, str] = {}
    for label, entry in zip(labels, classes, strict=True):
        if unknown := sorted(entry.keys() - _CLASS_KEYS):
            raise AcsfcmError(f'a class has "{unknown[0]}", and only "label", "name" and "center" are known')
        name = entry.get("name") or ""
        if not isinstance(name, str) or any(0xD800 <= ord(letter) <= 0xDFFF for letter in name):
            raise AcsfcmError(f"the name of label {label} must be text in quotes")
        if name.strip() and names.setdefault(label, name.strip()) != name.strip():
            raise AcsfcmError(f'label {label} is named both "{names[label]}" and "{name}"')
    return names


def _fields(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise AcsfcmError("it is not an acsfcm model; --save model writes one")
    if (version := _number(document, "format_version", 1, whole=True)) > VERSION:
        raise AcsfcmError(
            f"its format version is {version}, and this release reads up to {VERSION}; upgrade acsfcm"
        )
    extractor, deep, classes = (
        _extractor(_get(document, "features")),
        _deep(_get(document, "deep")),
        _get(document, "classes"),
    )
    if not isinstance(classes, list) or not 1 <= len(classes) <= MAX_CLASSES:
        raise AcsfcmError(f'"classes" must be a list of 1 to {MAX_CLASSES} classes')
    width = len(extractor.names) + (len(deep.axes) if deep else 0)
    labels = tuple(_number(entry, "label", 1, MAX_CLASSES, whole=True) for entry in classes)
    return {
        "extractor": extractor,
        "centers": np.array([_numbers(_get(entry, "center"), "center", width) for entry in classes]),
        "labels": labels,
        "names": _names(classes, labels),
        "m": OPTIONS["m"].checked('"m"', _get(document, "m")),
        "scales": _numbers(_get(document, "feature_scales"), "feature_scales", width, low=0),
        "deep": deep,
    }
