"""Turn a segmentation into the files that were asked for, replacing only what is ours."""

import hashlib
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acsfcm.core.errors import UsageError
from acsfcm.core.image import Image
from acsfcm.core.output_table import OUTPUTS, Layer, OutputFile, Part, Selection, Target, layers_of, load
from acsfcm.core.settings import Settings
from acsfcm.io.images.write import raster_suffix, write_raster
from acsfcm.io.manifest import OutputManifest, Writer, folder_lock, real_path
from acsfcm.io.names import stem_of
from acsfcm.jobs.inputs import file_stamp, input_files
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.summary import summary_of
from acsfcm.outputs.wording import dropped_line


def labels_of(result: Segmentation) -> Sequence[int]:
    """An edited model may skip some numbers."""
    return sorted(set(result.model.labels)) if result.model else range(1, result.count + 1)


class Saved(NamedTuple):
    result: Segmentation
    """For a streamed image, its overview."""
    summary: dict[str, Any]
    paths: list[Path]
    parts: dict[str, Any]
    """For each file that the folder's images share, by its name: this image's data. Also `dropped`."""


@dataclass(frozen=True)
class Destination:
    """Where one image's outputs go."""

    manifest: OutputManifest
    stem: str
    outputs: Selection
    image_name: str
    """As files of annotations refer to the image."""
    image_stamp: str | None = None
    """Of the image's file, so that an edited mask can be told to be older."""

    def check_stack(self, source: Image) -> None:
        for name in self.outputs.names if source.is_stack else ():
            if not OUTPUTS[name].is_for_stacks:
                raise UsageError(f"--save {name} is for single pictures, and this is a stack or volume.")

    def check(self, suffix: str, settings: Settings) -> None:
        """Refuse before the work is done, as far as the files' names are known by then."""
        wanted = settings.classes or settings.regions
        labels = range(1, wanted + 1) if isinstance(wanted, int) else [1]
        files = (file for file in self.outputs.files if not (file.fits_png or file.when))
        self.manifest.check(file.name(self.stem, suffix, label) for file, label in layers_of(files, labels))

    def save(
        self,
        result: Segmentation,
        summary: dict[str, Any],
        stamp: str,
        tiled: dict[Layer, Writer] | None = None,
    ) -> Saved:
        """`tiled` holds the writers of a streamed image's rasters."""
        writers: dict[str, Writer] = {}
        classes, parts = [], {}
        if self.outputs.is_for_training:
            shapes = load("shapes:Shapes.for_training")(result)
            summary["training_dropped"] = parts["dropped"] = shapes.dropped
            classes = load("yolo:list_classes")(result, self.manifest, self.stem, self.outputs)
        for layer in layers_of(self.outputs.files, labels_of(result)):
            file, label = layer
            if file.when and not file.when(result, self.manifest.folder):
                continue
            fits_png = file.fits_png is None or file.fits_png(result)
            suffix = raster_suffix(result.source, fits_png) if tiled is None else ".tif"
            name = file.name(self.stem, suffix, label)
            if tiled is not None and layer in tiled:
                writers[name] = tiled[layer]
            else:
                destination = self.manifest.folder / name
                details = {"label": label, "destination": destination, "summary": summary, "classes": classes}
                writers[name] = partial(self._write, file, result, suffix, details)
        series = [file for file in self.outputs.files if file.is_series]
        leftovers = [
            name
            for name in self.manifest.names
            if name not in writers and any(file.matches(name, self.stem) for file in series)
        ]
        paths = self.manifest.write(
            writers,
            threads=result.findings.settings.threads,
            stamp=stamp,
            leftovers=leftovers,
            about=self._about(result),
        )
        parts |= {file.name: file.part(result) for file in self.outputs.folder_files}
        if not self.outputs.batch_folder:
            paths += self._add_to_folder_files(parts)
        return Saved(result, summary, paths, parts)

    def _about(self, result: Segmentation) -> dict[str, Any]:
        """What a later reader should know of the mask."""
        settings, path = result.findings.settings, result.source.path
        is_beside = path and real_path(path.parent) == real_path(self.manifest.folder) and path.is_file()
        return {
            "kind": result.findings.kind,
            "count": result.count,
            "names": result.findings.names,
            "ids": result.findings.ids,
            "shared": settings.model is not None or settings.examples is not None,
            "image": self.image_stamp,
            "inputs": {path.name: file_stamp(path)} if path and is_beside else {},
        }

    def _write(
        self, file: OutputFile, result: Segmentation, suffix: str, details: dict[str, Any], path: Path
    ) -> None:
        save = partial(write_raster, path, suffix, source=result.source)
        file.write(
            result, Target(save, path=path, image_name=self.image_name, outputs=self.outputs, **details)
        )

    def _add_to_folder_files(self, parts: dict[str, Any]) -> list[Path]:
        """Outside a batch, a shared file gathers every image that has been saved to the folder."""
        folder, paths = self.manifest.folder, []
        for file in self.outputs.folder_files:
            name = file.name
            own = {self.stem: Part(self.image_name, "", self.stem, parts[name])}
            with folder_lock(folder, "run", wait=True):
                manifest = OutputManifest(folder, f"folder/{name}", "folder", self.manifest.overwrite)
                gathered = (manifest.notes or {}) | own
                writer = partial(file.gather, [Part(*part) for part in gathered.values()])
                paths += manifest.write({name: writer}, gathered)
        return paths


def _content_digest(arrays: Sequence[np.ndarray]) -> str:
    digest = hashlib.sha256(repr(arrays[0].shape).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def save_result(
    result: Segmentation, folder: Path, outputs: Selection, name: str | None, overwrite: bool
) -> list[Path]:
    """Write a result that Python code holds, as `Result.save` describes."""
    source, settings = result.source, result.findings.settings
    stem = name or (stem_of(source.path.name) if source.path else "image")
    if Path(stem).name != stem:
        raise UsageError(f"name must be a plain file name, not {stem!r}; give the folder first.")
    manifest = OutputManifest(
        folder,
        stem,
        source.path or _content_digest([page.pixels for page in source.pages]),
        overwrite,
        inputs=input_files(settings),
    )
    destination = Destination(manifest, stem, outputs, source.path.name if source.path else f"{stem}.png")
    destination.check_stack(source)
    stamp = _content_digest([result.centers, *(page.labels for page in result.pages)])
    saved = destination.save(result, summary_of(result), stamp)
    if line := dropped_line(saved.parts.get("dropped", {})):
        logging.getLogger("acsfcm").warning(line)
    if note := manifest.remaining_note():
        warnings.warn(note, stacklevel=3)
    return saved.paths
