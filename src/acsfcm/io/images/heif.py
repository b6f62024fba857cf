"""Read HEIC and other HEIF files."""

import os
from typing import IO

import numpy as np
import PIL.Image
import pillow_heif

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.images.colors import nclx_notes, nclx_profile
from acsfcm.io.images.decoded import Decoded, Meaning, Metadata, StoredPage
from acsfcm.io.images.pillow import dpi_of


class HeifReader:
    def __init__(self, file: IO[bytes]) -> None:
        _check_complete(file)
        self._images = pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        self._primary = self._images[self._images.primary_index]
        self.pixels = self._primary.size[0] * self._primary.size[1]

    def decode(self, threads: int | None) -> Decoded:
        image = self._primary
        # libheif applies the container's rotation. The EXIF tag only repeats it, and must not be applied.
        # The copy is needed: the decoded buffer is freed with `image`, even while an array points at it.
        samples = np.atleast_3d(np.asarray(image))[:, : image.size[0]].copy()
        bands, _, bits = image.mode.partition(";")
        nclx = image.info.get("nclx_profile", {})
        meaning = Meaning(
            "rgb" if bands.startswith("RGB") else "bands",
            bits=int(bits or 8),
            alpha=len(bands) - 1 if bands[-1] in "Aa" else None,
            premultiplied=bands[-1] == "a",
            profile=image.info.get("icc_profile") or nclx_profile(nclx.get("color_primaries", 1)),
        )
        notes = nclx_notes(nclx.get("transfer_characteristics", 1))
        if len(self._images) > 1:
            notes += ("The file holds several images; only the main one was used.",)
        header = PIL.Image.Image()
        header.info["exif"] = image.info.get("exif") or b""
        return Decoded(
            [StoredPage(samples, meaning)],
            notes,
            Metadata(dpi=dpi_of(header)),
            lossy=True,
            is_partial=len(self._images) > 1,
        )


def _check_complete(file: IO[bytes]) -> None:
    """Phones store a grid of tiles, and libheif paints the missing ones green without a word."""
    end, position = file.seek(0, os.SEEK_END), 0
    while position + 16 <= end:
        file.seek(position)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        if size == 1:
            size = int.from_bytes(header[8:])
        if size < 8:  # the last box may leave its size open
            break
        position += size
        if position > end and header[4:8] == b"mdat":
            raise AcsfcmError("the image is truncated")
    file.seek(0)
