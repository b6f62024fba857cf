"""The summary: settings, and what was found for each label."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm import __version__
from acsfcm.export.palette import hex_code, label_colours
from acsfcm.features.display import to_screen
from acsfcm.features.levels import Levels
from acsfcm.methods.result import Findings, Segmentation
from acsfcm.methods.tally import Tally

FORMAT, VERSION = "acsfcm-summary", 1


def value_decimals(levels: Levels) -> int:
    """Means are summed from float32 levels, so digits past these are noise."""
    return 5 - math.floor(math.log10(levels.high - levels.low))


def _label_entries(findings: Findings, tally: Tally, levels: Levels) -> list[dict[str, Any]]:
    palette, means = label_colours(len(findings.centers)), tally.means
    shown, counted = to_screen(means, levels), int(tally.pixels[1:].sum())
    entries = []
    for label, centre in enumerate(findings.centers, start=1):
        pixels = int(tally.pixels[label])
        if np.isnan(centre).any():  # a number that an edited model no longer uses
            continue
        entries.append(
            {
                "label": label,
                "name": findings.names.get(label),
                "pixels": pixels,
                "fraction": pixels / counted,
                "center": [float(f"{part:.9g}") for part in centre],
                "mean": (means[label].round(value_decimals(levels)) + 0.0).tolist() if pixels else None,
                "color": hex_code(shown[label]) if pixels else None,
                "mask_color": hex_code(palette[label]),
                "mean_membership": round(float(tally.certainty[label]) / pixels, 5) if pixels else None,
            }
        )
    return entries


def summarise(
    name: str | None,
    shape: tuple[int, int, int],
    findings: Findings,
    tally: Tally,
    levels: Levels,
    notes: tuple[str, ...],
) -> dict[str, Any]:
    """`shape` is pages, height, width."""
    entries = _label_entries(findings, tally, levels)
    chosen = {"m": findings.m} | ({"color": findings.model.extractor.color} if findings.model else {})
    settings = findings.settings.described()
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "version": __version__,
        "image": name,
        **dict(zip(("pages", "height", "width"), shape, strict=True)),
        "kind": findings.kind,
        "count": len(entries),
        "settings": ({} if "model" in settings else {findings.kind: "auto"}) | settings | chosen,
        "features": findings.feature_names,
        "objective": float(f"{findings.objective(tally):.7g}"),
        "uncertainty": round(max(1 - float(tally.certainty[1:].sum() / tally.pixels[1:].sum()), 0.0), 5),
        "left_out": int(tally.pixels[0]),
        "count_evidence": findings.evidence,
        "notes": list(notes),
        "timings": {step: round(seconds, 4) for step, seconds in findings.seconds.items()},
        "labels": entries,
    }


def summary_of(result: Segmentation) -> dict[str, Any]:
    path, shape = result.source.path, (len(result.pages), *result.pages[0].picture.shape)
    return summarise(
        path.name if path else None, shape, result.findings, result.tally, result.levels, result.notes
    )


def write_summary(summary: dict[str, Any], path: Path) -> None:
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
