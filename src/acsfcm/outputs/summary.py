"""The summary: settings, and what was found for each label."""

import json
import math
from typing import Any

import numpy as np

from acsfcm import __version__
from acsfcm.core.output_table import Target
from acsfcm.core.units import millilitres
from acsfcm.features.bands import BandChoice
from acsfcm.features.levels import Levels
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.rasters import mean_colours

FORMAT, VERSION = "acsfcm-summary", 1


def value_decimals(levels: Levels) -> int:
    """Means are summed from float32 levels, so digits past these are noise."""
    return 5 - math.floor(math.log10(levels.high - levels.low))


def _size_entries(result: Segmentation, label: int) -> dict[str, Any]:
    if result.scale is None or result.sizes is None:
        return {}
    size, unit = result.sizes[label], result.scale.unit
    if np.ndim(size):  # time points show the same space again, so they do not add up
        return {"sizes": [float(f"{each:.9g}") for each in size]}
    entries = {"size": size} | (
        {"millilitres": millilitres(size, unit)} if unit in ("mm3", "cm3", "m3") else {}
    )
    return {key: float(f"{value:.9g}") for key, value in entries.items()}


def _label_entries(result: Segmentation) -> list[dict[str, Any]]:
    findings, tally, levels = result.findings, result.tally, result.levels
    palette, calibration = label_colours(len(findings.centers)), result.source.calibration
    decimals = value_decimals(levels) - math.floor(math.log10(abs(calibration.slope)))
    means = calibration.applied(tally.means).round(decimals) + 0.0
    shown, labelled = mean_colours(result), int(tally.pixels[1:].sum())
    ids, entries = findings.ids, []
    objects = result.objects.counts if result.objects else {}
    for label, centre in enumerate(findings.centers, start=1):
        pixels = int(tally.pixels[label])
        has_centre = not np.isnan(centre).any()
        if not pixels and (findings.kind == "regions" or not has_centre):  # a number that an edit left unused
            continue
        entries.append(
            {
                "label": label,
                "name": findings.names.get(label),
                **({"id": ids[label]} if label in ids else {}),
                "pixels": pixels,
                "fraction": pixels / labelled,
                **_size_entries(result, label),
                **({"objects": objects[label]} if label in objects else {}),
                "center": [float(f"{part:.9g}") for part in centre] if has_centre else None,
                "mean": means[label].tolist() if pixels else None,
                "color": hex_code(shown[label]) if pixels else None,
                "mask_color": hex_code(palette[label]),
                "mean_membership": round(float(tally.certainty[label]) / pixels, 5) if pixels else None,
            }
        )
    return entries


def summary_of(result: Segmentation) -> dict[str, Any]:
    findings, tally, path = result.findings, result.tally, result.source.path
    (height, width), entries = result.shape, _label_entries(result)
    measured: dict[str, Any] = {"unit": result.scale.unit} if result.scale else {}
    if result.objects:
        measured["objects"] = result.objects.summary()
    if findings.ids:
        measured["unlike_examples"] = result.is_unlike_examples and not findings.is_edited
    chosen = {"m": findings.m} | ({"color": findings.model.features.color} if findings.model else {})
    settings = findings.settings.described()
    fuzziness = max(1 - float(tally.certainty[1:].sum() / tally.pixels[1:].sum()), 0.0)
    selection = findings.model.features.selection if findings.model else ()
    names = BandChoice.of(result.source, selection).names if selection else result.source.band_names
    band_names = {f"band {band}": name for band, name in enumerate(names, 1) if name}
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "version": __version__,
        "image": path.name if path else None,
        "pages": len(result.pages),
        "height": height,
        "width": width,
        "kind": findings.kind,
        "count": len(entries),
        **measured,
        "edited": findings.is_edited,
        "settings": ({} if "model" in settings else {findings.kind: "auto"}) | settings | chosen,
        "features": [band_names.get(name, name) for name in findings.feature_names],
        "objective": float(f"{findings.objective(tally):.7g}"),
        "uncertainty": round(fuzziness if findings.doubt is None else findings.doubt, 5),
        "left_out": int(tally.pixels[0]),
        "count_evidence": findings.evidence,
        "notes": list(result.notes),
        "timings": {step: round(seconds, 4) for step, seconds in findings.seconds.items()},
        "labels": entries,
        **({"overlay_step": result.overview_step} if result.overview_step else {}),
    }


def write_summary(result: Segmentation, target: Target) -> None:
    text = json.dumps(target.summary, indent=2, ensure_ascii=False, allow_nan=False)
    target.path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def write_model(result: Segmentation, target: Target) -> None:
    assert result.model
    target.path.write_text(result.model.to_json(), encoding="utf-8")
