"""Read JPEG, PNG, GIF, BMP, WebP and AVIF files, and PIL images."""

import io
import struct
import threading
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.threads import usable_cores
from acsfcm.io.images.colors import nclx_notes, nclx_profile
from acsfcm.io.images.decoded import (
    CACHE_PIXELS,
    RESOLUTION_TAGS,
    Decoded,
    Meaning,
    Metadata,
    Model,
    StoredPage,
    by_rows,
    stated_dpi,
)
from acsfcm.io.images.orientation import ORIENTATION_TAG, Orientation
from acsfcm.io.names import side_files

# Called directly, because Image.open applies a pixel limit that can only be raised for the whole process.
_OPENERS = {
    "AVIF": ("AvifImagePlugin", "AvifImageFile"),
    "BMP": ("BmpImagePlugin", "BmpImageFile"),
    "GIF": ("GifImagePlugin", "GifImageFile"),
    "JPEG": ("JpegImagePlugin", "jpeg_factory"),
    "PNG": ("PngImagePlugin", "PngImageFile"),
    "WEBP": ("WebPImagePlugin", "WebPImageFile"),
}
_MODELS: dict[str, Model] = {
    **dict.fromkeys(("RGB", "RGBA", "RGBa"), "rgb"),
    **dict.fromkeys(("P", "PA"), "palette"),
    "CMYK": "cmyk",
    "LAB": "lab",
    "YCbCr": "ycbcr",
}
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_pixel_limit_lock = threading.Lock()


class PillowReader:
    def __init__(self, file: IO[bytes], kind: str) -> None:
        self._file = file
        self._kind = kind
        self._head = file.read(4096)
        try:
            self._open()
        except Image.DecompressionBombError:
            self._open_past_pillows_limit()
        self.pixels = self._image.width * self._image.height

    def _open(self) -> None:
        module, opener = _OPENERS[self._kind]
        self._file.seek(0)
        lenient = ImageFile.LOAD_TRUNCATED_IMAGES and self._kind not in ("WEBP", "AVIF")
        file = _NoEarlyEnd(self._file.read()) if lenient else self._file
        self._image = getattr(import_module(f"PIL.{module}"), opener)(file)
        self._notes = _frame_notes(self._image)

    def _open_past_pillows_limit(self) -> None:
        """The WebP and GIF readers check it themselves, at 179 MP. It is lifted for their header alone."""
        with _pixel_limit_lock:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                self._open()
            finally:
                Image.MAX_IMAGE_PIXELS = limit

    def decode(self, threads: int | None) -> Decoded:
        is_partial, path = bool(self._notes), Path(self._file.name)
        if self._kind == "AVIF":
            self._apply_nclx()
        geography, metadata = None, Metadata()
        if self._kind != "AVIF" and side_files(path):
            from acsfcm.io.images.gdal import Geography

            geography = Geography(path, self._kind)
            metadata = geography.added_to(metadata)
        # Georeferencing describes the rows as stored, so turning them would move the map.
        turns, bits = metadata.georeference is None, self._bits()
        frame = self._deep_frame(bits, turns, threads) if bits > 8 else _frame(self._image, turns)
        if geography:
            samples = frame.samples
            frame = StoredPage(samples, geography.applied_to(frame.meaning, samples.dtype, samples.shape[2]))
        lossy = self._kind in ("JPEG", "AVIF") or (self._kind == "WEBP" and b"VP8L" not in self._head)
        software = self._image.info.get("Software", "")
        metadata = metadata._replace(dpi=dpi_of(self._image))
        return Decoded([frame], self._notes, metadata, software=software, lossy=lossy, is_partial=is_partial)

    def _apply_nclx(self) -> None:
        if "icc_profile" not in self._image.info and (box := self._head.find(b"colrnclx")) >= 0:
            primaries, transfer = struct.unpack_from(">HH", self._head, box + 8)
            self._image.info["icc_profile"] = nclx_profile(primaries)
            self._notes += nclx_notes(transfer)

    def _bits(self) -> int:
        """Bits a sample in the file, which Pillow does not report."""
        if self._kind == "PNG":
            return self._head[24]
        if self._kind == "AVIF" and (box := self._head.find(b"av1C")) >= 0:
            high_depth, twelve_bits = self._head[box + 6] & 0x40, self._head[box + 6] & 0x20
            return (12 if twelve_bits else 10) if high_depth else 8
        return 8

    def _deep_frame(self, bits: int, turns: bool, threads: int | None) -> StoredPage:
        """Pillow would cut colour samples to 8 bits, so here it supplies only the metadata."""
        import imagecodecs

        self._file.seek(0)
        data = self._file.read()
        if self._kind == "PNG":
            samples = imagecodecs.png_decode(data)
            if "exif" not in self._image.info and (chunk := data.rfind(b"eXIf")) > data.rfind(b"IDAT"):
                length = int.from_bytes(data[chunk - 4 : chunk])
                self._image.info["exif"] = data[chunk + 4 : chunk + 4 + length]
        else:
            samples = imagecodecs.avif_decode(data, index=0, numthreads=threads or usable_cores())
        samples = np.atleast_3d(samples)
        bands = samples.shape[2]
        meaning = Meaning(
            "rgb" if bands > 2 else "bands",
            bits=min(bits, 8 * samples.itemsize),
            alpha=bands - 1 if bands % 2 == 0 else None,
            profile=self._image.info.get("icc_profile"),
        )
        orientation = Orientation.from_exif(_exif_orientation(self._image) if turns else 1)
        return StoredPage(orientation.upright(samples), meaning)


class _NoEarlyEnd(io.BytesIO):
    """For programs that set LOAD_TRUNCATED_IMAGES, under which Pillow pads a short file with grey."""

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if size and not data:
            raise AcsfcmError("the image is truncated")
        return data


def decode_pil_image(image: Image.Image) -> Decoded:
    if not image.width or not image.height:
        raise AcsfcmError("there are no pixels")
    # A caller who has moved to a later frame has chosen it.
    notes = _frame_notes(image) if image.tell() == 0 else ()
    software, lossy = image.info.get("Software", ""), image.format in ("JPEG", "MPO", "AVIF")
    return Decoded(
        [_frame(image)],
        notes,
        Metadata(dpi=dpi_of(image)),
        software=software,
        lossy=lossy,
        is_partial=bool(notes),
    )


def _frame_notes(image: Any) -> tuple[str, ...]:
    if image.format == "MPO":
        # Phones store previews and gain maps this way too; those are much smaller than the photo.
        first, *others = (entry["Size"] for entry in image.mpinfo[0xB002])
        several = any(4 * size > first for size in others)
    else:
        several = getattr(image, "is_animated", False)
    return ("The file holds several frames; only the first was used.",) if several else ()


def _frame(image: Image.Image, turns: bool = True) -> StoredPage:
    stretch = _png_stretch(image)
    image.load()  # before the metadata: PNG may keep it after the pixels, and TIFF turns itself upright
    orientation = _exif_orientation(image) if turns else 1
    if image.mode in ("HSV", "RGBX"):
        image = image.convert("RGB")
    bands = image.getbands()
    indexed = _MODELS.get(image.mode) == "palette"
    key = None if indexed else image.info.get("transparency")
    if isinstance(key, int) and key * stretch <= 255:
        key = key != 0 if image.mode == "1" else key * stretch
    meaning = Meaning(
        _MODELS.get(image.mode, "bands"),
        bits=1 if image.mode == "1" else None,
        alpha=len(bands) - 1 if bands[-1] in ("A", "a") else None,
        premultiplied=bands[-1] == "a",
        palette=_palette(image) if indexed else None,
        transparent=None if key is None or isinstance(key, bytes) or np.size(key) != len(bands) else key,
        profile=image.info.get("icc_profile"),
    )
    return StoredPage(np.atleast_3d(_upright_samples(image, orientation)), meaning)


def _png_stretch(image: Any) -> int:
    """Pillow multiplies 2- and 4-bit grey by this, but not the level that is transparent."""
    stored_mode = image.tile[0].args if image.format == "PNG" and image.tile else None
    return {"L;2": 85, "L;4": 17}.get(str(stored_mode), 1)


def _exif_tag(image: Image.Image, tag: int) -> Any:
    try:
        # The base method, since the PNG one decodes the pixels to look behind them.
        return Image.Image.getexif(image).get(tag)
    except Exception:  # broken EXIF is common, and leaves the pixels usable
        return None


def _exif_orientation(image: Image.Image) -> int:
    value = _exif_tag(image, ORIENTATION_TAG)
    return value if isinstance(value, int) else 1


def dpi_of(image: Image.Image) -> tuple[float, float] | None:
    across, down, unit = (_exif_tag(image, tag) for tag in RESOLUTION_TAGS)
    if "dpi" in image.info:
        (across, down), unit = image.info["dpi"], 2
    return stated_dpi(across, down, unit or 2, Orientation.from_exif(_exif_orientation(image)).swap_axes)


def _palette(image: Image.Image) -> NDArray[np.uint8]:
    table = np.full((256, 4), (0, 0, 0, 255), np.uint8)
    entries = np.array(image.getpalette("RGBA") or [], np.uint8).reshape(-1, 4)
    table[: len(entries)] = entries
    transparency = image.info.get("transparency")
    if isinstance(transparency, bytes):
        table[: len(transparency), 3] = list(transparency[:256])
    elif isinstance(transparency, int):
        table[transparency : transparency + 1, 3] = 0
    return table


def _upright_samples(image: Image.Image, exif_value: int) -> NDArray[Any]:
    """Copy strip by strip: np.asarray(image) holds two more copies of the whole, and turning it a third."""
    orientation = Orientation.from_exif(exif_value)
    shape = orientation.upright_shape(image.height, image.width)

    def strip(upright_rows: slice) -> NDArray[Any]:
        rows, columns = orientation.stored_window(upright_rows, slice(None), shape)
        part = image.crop((columns.start, rows.start, columns.stop, rows.stop))
        if exif_value in _TRANSPOSES:
            part = part.transpose(_TRANSPOSES[exif_value])
        return np.asarray(part.convert("L")) != 0 if part.mode == "1" else np.asarray(part)

    # A turned strip is a few stored columns, and must be wide enough to use whole cache lines.
    return by_rows(strip, shape, block_pixels=max(CACHE_PIXELS, 64 * shape[1] * orientation.swap_axes))
