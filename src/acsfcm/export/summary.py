"""The summary: settings, and what was found for each label."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm import __version__
from acsfcm.export.rasters import mean_colours
from acsfcm.features.levels import Levels
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.measure.scale import Scale, scale_of
from acsfcm.measure.units import millilitres
from acsfcm.methods.result import Segmentation

if TYPE_CHECKING:
    from acsfcm.measure.objects import Count

FORMAT, VERSION = "acsfcm-summary", 1


def value_decimals(levels: Levels) -> int:
    """Means are summed from float32 levels, so digits past these are noise."""
    return 5 - math.floor(math.log10(levels.high - levels.low))


class Extent(NamedTuple):
    """The whole image's size and measurements, which a streamed image's overview cannot tell."""

    shape: tuple[int, ...]
    """Height and width."""
    scale: Scale | None
    sizes: NDArray[np.float64] | None
    """By label, where the scale is not uniform; by label and time point for a series."""
    objects: "Count | None"

    @classmethod
    def of(cls, result: Segmentation) -> "Extent":
        scale, sizes = scale_of(result.source), None
        volumes = result.source.volumes
        if scale and (len(volumes) > 1 or not scale.is_uniform):
            each = [scale.sizes(part, result.count) for part in result.labels.reshape(-1, *volumes[0].shape)]
            sizes = np.transpose(each) if len(each) > 1 else each[0]
        return cls(result.pages[0].labels.shape, scale, sizes, result.objects)

    def size_entries(self, label: int, pixels: int) -> dict[str, Any]:
        if self.scale is None:
            return {}
        size = pixels * self.scale.pixel_size if self.sizes is None else self.sizes[label]
        if np.ndim(size):  # time points show the same space again, so they do not add up
            return {"sizes": [float(f"{each:.9g}") for each in np.ravel(size)]}
        entries = {"size": size}
        if self.scale.unit in ("mm3", "cm3", "m3"):
            entries["millilitres"] = millilitres(size, self.scale.unit)
        return {key: float(f"{value:.9g}") for key, value in entries.items()}


def _label_entries(result: Segmentation, extent: Extent) -> list[dict[str, Any]]:
    findings, tally, levels = result.findings, result.tally, result.levels
    palette, calibration = label_colours(len(findings.centers)), result.source.calibration
    decimals = value_decimals(levels) - math.floor(math.log10(abs(calibration.slope)))
    means = calibration.applied(tally.means).round(decimals) + 0.0
    shown, labelled = mean_colours(result), int(tally.pixels[1:].sum())
    ids = findings.model.taught.ids if findings.model and findings.model.taught else {}
    entries = []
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
                **extent.size_entries(label, pixels),
                "center": [float(f"{part:.9g}") for part in centre] if has_centre else None,
                "mean": means[label].tolist() if pixels else None,
                "color": hex_code(shown[label]) if pixels else None,
                "mask_color": hex_code(palette[label]),
                "mean_membership": round(float(tally.certainty[label]) / pixels, 5) if pixels else None,
            }
        )
    return entries


def summary_of(result: Segmentation, extent: Extent | None = None) -> dict[str, Any]:
    findings, tally, path = result.findings, result.tally, result.source.path
    extent = extent or Extent.of(result)
    height, width = extent.shape
    entries = _label_entries(result, extent)
    measured: dict[str, Any] = {"unit": extent.scale.unit} if extent.scale else {}
    if extent.objects:
        measured["objects"] = extent.objects.summary()
    if findings.model and findings.model.taught:
        measured["unlike_examples"] = findings.model.is_unfamiliar(tally) and not findings.is_edited
    chosen = {"m": findings.m} | ({"color": findings.model.extractor.color} if findings.model else {})
    settings = findings.settings.described()
    band_names = {f"band {band}": name for band, name in enumerate(result.source.band_names, 1) if name}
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
        "uncertainty": round(max(1 - float(tally.certainty[1:].sum() / tally.pixels[1:].sum()), 0.0), 5),
        "left_out": int(tally.pixels[0]),
        "count_evidence": findings.evidence,
        "notes": [*result.notes, *(extent.objects.notes if extent.objects else ())],
        "timings": {step: round(seconds, 4) for step, seconds in findings.seconds.items()},
        "labels": entries,
    }


def write_summary(result: Segmentation, path: Path, summary: dict[str, Any]) -> None:
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def write_model(result: Segmentation, path: Path) -> None:
    assert result.model
    path.write_text(result.model.to_json(), encoding="utf-8")
