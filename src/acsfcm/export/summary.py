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
from acsfcm.text import counted

FORMAT, VERSION = "acsfcm-summary", 1


def value_decimals(levels: Levels) -> int:
    """Means are summed from float32 levels, so digits past these are noise."""
    return 5 - math.floor(math.log10(levels.high - levels.low))


def _label_entries(findings: Findings, tally: Tally, levels: Levels) -> list[dict[str, Any]]:
    palette, means = label_colours(len(findings.centers)), tally.means
    shown, labelled = to_screen(means, levels), int(tally.pixels[1:].sum())
    entries = []
    for label, centre in enumerate(findings.centers, start=1):
        pixels = int(tally.pixels[label])
        has_centre = not np.isnan(centre).any()
        if not (has_centre or pixels):  # a number that an edited model no longer uses
            continue
        entries.append(
            {
                "label": label,
                "name": findings.names.get(label),
                "pixels": pixels,
                "fraction": pixels / labelled,
                "center": [float(f"{part:.9g}") for part in centre] if has_centre else None,
                "mean": (means[label].round(value_decimals(levels)) + 0.0).tolist() if pixels else None,
                "color": hex_code(shown[label]) if pixels else None,
                "mask_color": hex_code(palette[label]),
                "mean_membership": round(float(tally.certainty[label]) / pixels, 5) if pixels else None,
            }
        )
    return entries


def summary_of(result: Segmentation, full_shape: tuple[int, int] | None = None) -> dict[str, Any]:
    """`full_shape` is the height and width of a streamed image, whose overview `result` is."""
    findings, tally, path = result.findings, result.tally, result.source.path
    height, width = full_shape or result.pages[0].labels.shape
    entries = _label_entries(findings, tally, result.levels)
    chosen = {"m": findings.m} | ({"color": findings.model.extractor.color} if findings.model else {})
    settings = findings.settings.described()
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
        "edited": findings.is_edited,
        "settings": ({} if "model" in settings else {findings.kind: "auto"}) | settings | chosen,
        "features": findings.feature_names,
        "objective": float(f"{findings.objective(tally):.7g}"),
        "uncertainty": round(max(1 - float(tally.certainty[1:].sum() / tally.pixels[1:].sum()), 0.0), 5),
        "left_out": int(tally.pixels[0]),
        "count_evidence": findings.evidence,
        "notes": list(result.notes),
        "timings": {step: round(seconds, 4) for step, seconds in findings.seconds.items()},
        "labels": entries,
    }


def finding_of(summary: dict[str, Any]) -> str:
    """What was found, in a few words."""
    if objects := summary.get("objects"):
        return counted(objects["count"], "object")
    if summary["kind"] == "subject":
        share = summary["labels"][0]["fraction"]
        return f"subject on {share:.1%} of the picture" if share else "no subject"
    if summary["kind"] == "classes":
        return counted(summary["count"], "class", "classes")
    return counted(summary["count"], "region")


def write_summary(result: Segmentation, path: Path, summary: dict[str, Any]) -> None:
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def write_model(result: Segmentation, path: Path) -> None:
    assert result.model
    path.write_text(result.model.to_json(), encoding="utf-8")
