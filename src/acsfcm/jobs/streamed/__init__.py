"""Segment a TIFF that is too large for memory, a window at a time.

Every image is put to `should_stream`, so this file loads neither tifffile nor Numba until it must.
"""

from contextlib import suppress
from pathlib import Path

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.detect import is_tiff
from acsfcm.jobs.inputs import reading_options
from acsfcm.settings import Settings

STREAM_MEGAPIXELS = 64.0  # above most cameras' pictures
STREAM_MEGABYTES = 512.0  # decoded; for images of many bands


def should_stream(path: Path, settings: Settings) -> bool:
    """From the header. False for a file that cannot be read, which the ordinary reader reports."""
    if settings.wants_regions or settings.subject or settings.deep or settings.corrections is not None:
        return False
    if not is_tiff(Path(path)):
        return False
    try:
        from acsfcm.io.tiled import TiledTiff

        with TiledTiff(path, **reading_options(settings)) as tiff:
            megapixels = tiff.shape[0] * tiff.shape[1] / 1e6
            is_large = (
                megapixels > min(STREAM_MEGAPIXELS, settings.max_megapixels)
                or megapixels * tiff.pixel_bytes > STREAM_MEGABYTES
            )
            return tiff.streamable and is_large and not _has_deep_model(settings)
    except (AcsfcmError, OSError):
        return False


def _has_deep_model(settings: Settings) -> bool:
    from acsfcm.methods.model import as_model

    with suppress(AcsfcmError):  # the run reports a bad model, before it reads any pixels
        return settings.model is not None and as_model(settings.model).deep is not None
    return False
