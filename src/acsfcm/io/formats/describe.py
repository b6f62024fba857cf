"""Give an image what its header says: its axes, calibration, place and band names."""

from dataclasses import replace

from acsfcm.errors import UsageError
from acsfcm.image import Image, Spacing
from acsfcm.io.formats.decoded import Frame, Metadata

_NO_SLICE_DISTANCE = "The file gives no distance between slices. For sizes in real units, pass --pixel-size."


def described(image: Image, frame: Frame, metadata: Metadata, given: Spacing | None) -> Image:
    """The image with what its header says, and with `--pixel-size`, which may make a stack a volume."""
    depth, spacing, notes = metadata.depth, metadata.spacing, image.notes
    if given:
        spacing = given
        if len(spacing.steps) == 3 and metadata.nifti:
            spacing = spacing._replace(steps=metadata.nifti.in_page_order(spacing.steps[::-1]))
        elif len(spacing.steps) == 3 and metadata.is_plain_stack:
            depth = len(image.pages)
        elif len(spacing.steps) == 2 and depth > 1:
            raise UsageError("this is a volume, so --pixel-size needs x, y and z: 1,1,2.5mm")
    if spacing and depth == 1:
        spacing = spacing._replace(steps=spacing.steps[-2:])
    elif spacing and len(spacing.steps) == 2:
        spacing, notes = None, (*notes, _NO_SLICE_DISTANCE)
    return replace(
        image,
        depth=depth,
        spacing=spacing,
        file_spacing=metadata.spacing,
        frame_seconds=metadata.frame_seconds,
        calibration=metadata.calibration,
        band_names=_band_names(metadata.band_names, frame),
        georeference=metadata.georeference,
        nifti=metadata.nifti,
        notes=notes,
    )


def _band_names(names: tuple[str, ...], frame: Frame) -> tuple[str, ...]:
    """The names of the bands that `interpret` gives, from those of the stored ones."""
    meaning, bands = frame.meaning, frame.samples.shape[2]
    if len(names) != bands or not any(names) or meaning.model not in ("bands", "inverted", "rgb"):
        return ()
    kept = meaning.order or [band for band in range(bands) if band != meaning.alpha]
    return tuple(names[band] or f"band {band + 1}" for band in kept)
