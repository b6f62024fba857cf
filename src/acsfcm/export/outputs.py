"""Which files `--save` stands for, and what writes each."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from acsfcm.errors import UsageError
from acsfcm.export import rasters
from acsfcm.export.overlay import overlay_of, save_jpeg
from acsfcm.export.summary import summary_of, write_summary
from acsfcm.image import Image
from acsfcm.io.manifest import Writer
from acsfcm.methods.result import Segmentation

_ENDINGS = {
    "mask": "mask.{raster}",
    "overlay": "overlay.jpg",
    "summary": "summary.json",
    "flat": "flat.{view}",
    "memberships": "memberships.tif",
    "uncertainty": "uncertainty.{view}",
    "binary": "class-{label}.{view}",
    "cutouts": "cutout-{label}.{view}",
    "table": "regions.csv",
    "panel": "panel.png",
    "model": "model.json",
}
_RASTERS: dict[str, Callable[..., Any]] = {
    "mask": rasters.mask_pages,
    "flat": rasters.flat_pages,
    "uncertainty": rasters.uncertainty_pages,
    "binary": rasters.binary_pages,
    "cutouts": rasters.cutout_pages,
}


def file_name(
    stem: str, kind: str, label: object = None, tiff_mask: bool = False, stack: bool = False
) -> str:
    raster, view = ("tif" if as_tiff else "png" for as_tiff in (tiff_mask or stack, stack))
    return f"{stem}_" + _ENDINGS[kind].format(label=label, raster=raster, view=view)


def output_files(source: Image, stem: str, kinds: tuple[str, ...], labels: Any) -> dict[str, tuple[str, Any]]:
    """Each file's name, with its kind and, if there is one a label, its label."""
    return {
        file_name(stem, kind, label, bool(source.geotags), len(source.pages) > 1): (kind, label)
        for kind in kinds
        for label in (labels if "{label}" in _ENDINGS[kind] else [None])
    }


def _write(result: Segmentation, kind: str, label: int | None, as_tiff: bool, path: Path) -> None:
    if kind in _RASTERS:
        pages, palette = _RASTERS[kind](result, label) if label else _RASTERS[kind](result)
        rasters.write_raster(path, pages, as_tiff, result.source.geotags, palette, is_mask=kind == "mask")
    elif kind == "overlay":
        save_jpeg(overlay_of(result), path)
    elif kind == "summary":
        write_summary(summary_of(result), path)
    elif kind == "memberships":
        rasters.write_memberships(result, path)
    elif kind == "table":
        from acsfcm.export.table import write_table

        write_table(result, path)
    elif kind == "panel":
        from acsfcm.export.panel import write_panel

        write_panel(result, path)
    elif result.model:
        path.write_text(result.model.to_json(), encoding="utf-8")


def writers_for(result: Segmentation, stem: str, kinds: tuple[str, ...]) -> dict[str, Writer]:
    if "model" in kinds and not result.model:
        raise UsageError("Only classes have a model to save, and these are regions.")
    labels = sorted(set(result.model.labels)) if result.model else range(1, result.count + 1)
    files = output_files(result.source, stem, kinds, labels)
    return {
        name: partial(_write, result, kind, label, name.endswith(".tif"))
        for name, (kind, label) in files.items()
    }
