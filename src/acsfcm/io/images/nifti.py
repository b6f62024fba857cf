"""Read and write NIfTI volumes with nibabel."""

import gzip
import math
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from nibabel import orientations
from numpy.lib import recfunctions
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.units import METRES, Spacing
from acsfcm.io.images.decoded import ChannelAxis, Decoded, Meaning, Metadata, StoredPage, check_samples

# Pages run from head to foot, rows from front to back, and columns from the subject's left to right.
_PAGE_ORDER = orientations.axcodes2ornt("IPR")
_UNITS = {1: "m", 3: "um"}  # by the low bits of xyzt_units. Files that name none are in millimetres.
_GEOMETRY = (
    "pixdim xyzt_units dim_info toffset qform_code quatern_b quatern_c quatern_d "
    "qoffset_x qoffset_y qoffset_z sform_code srow_x srow_y srow_z"
)


class NiftiGrid:
    """How a file's voxels map to pages, which have one anatomical order whatever the file's own is.

    `shape` is that of nibabel's array, without the bands.
    """

    def __init__(self, header: Any, affine: NDArray[Any], shape: tuple[int, ...]) -> None:
        self.header, self.affine, self.shape = header, affine, shape
        self.unit = _UNITS.get(int(header["xyzt_units"]) % 8, "mm")
        self._voxels = (*shape, 1)[:3]
        found = orientations.io_orientation(affine)
        if np.isnan(found).any():
            raise AcsfcmError("its affine gives the voxels no size")
        turn = orientations.ornt_transform(found, _PAGE_ORDER)
        self._flipped = tuple(np.flatnonzero(turn[:, 1] < 0).tolist())
        # A single slice is one page, whichever way it was cut.
        self._axes = sorted(range(3), key=lambda axis: (self._voxels[axis] > 1, turn[axis, 0]))
        self.volume_shape = tuple(self._voxels[axis] for axis in self._axes)

    @property
    def cosines(self) -> NDArray[np.float64]:
        """Of the angles between the z, y and x of the pages, which a tilted gantry shears."""
        edges = self.affine[:3, :3] / nibabel.affines.voxel_sizes(self.affine)
        edges = np.where(np.isin(range(3), self._flipped), -edges, edges)[:, self._axes]
        return (edges.T @ edges).round(6)  # the header holds float32

    def in_page_order(self, steps: Any) -> tuple[float, ...]:
        """One number for each of the file's axes, reordered as (z, y, x)."""
        return tuple(steps[axis] for axis in self._axes)

    def to_pages(self, stored: NDArray[Any]) -> NDArray[Any]:
        """(pages, height, width, ...) from (*shape, ...)."""
        if stored.shape[: len(self.shape)] != self.shape:
            raise AcsfcmError(f"its shape is {stored.shape}, but the volume's is {self.shape}")
        rest = stored.shape[len(self.shape) :]
        timed = np.flip(stored.reshape(*self._voxels, -1, *rest), self._flipped)
        return np.moveaxis(timed, [3, *self._axes], range(4)).reshape(-1, *self.volume_shape[1:], *rest)

    def from_pages(self, pages: NDArray[Any]) -> NDArray[Any]:
        rest = pages.shape[3:]
        timed = np.moveaxis(pages.reshape(-1, *self.volume_shape, *rest), range(4), [3, *self._axes])
        return np.flip(timed, self._flipped).reshape(*self.shape, *rest)

    def stored_index(self, positions: NDArray[Any]) -> NDArray[Any]:
        """The file's (i, j, k) for rows of (z, y, x) within a volume."""
        stored = np.asarray(positions)[..., np.argsort(self._axes)]
        return np.where(np.isin(range(3), self._flipped), np.subtract(self._voxels, 1) - stored, stored)

    def same_grid(self, other: "NiftiGrid") -> bool:
        """Whether the pages of both hold the same places, to a twentieth of a voxel."""
        tolerance = nibabel.affines.voxel_sizes(self.affine).min() * METRES[self.unit] / 20
        same_shape = self.volume_shape == other.volume_shape
        return same_shape and np.allclose(self._corners(), other._corners(), rtol=0, atol=tolerance)

    def _corners(self) -> NDArray[Any]:
        corners = np.vstack([np.zeros(3), np.diag(np.subtract(self.volume_shape, 1))])
        return nibabel.affines.apply_affine(self.affine, self.stored_index(corners)) * METRES[self.unit]


class NiftiReader:
    """Of a nibabel image. A fourth axis is time, and a fifth holds bands, unless `channel_axis` says."""

    def __init__(self, image: Any, channel_axis: ChannelAxis, stream: IO[bytes] | None = None) -> None:
        self._image, self._stream = image, stream
        shape = image.shape
        if channel_axis == "auto":
            channel_axis = 4 if len(shape) == 5 else None
        self._band_axis = channel_axis if isinstance(channel_axis, int) else None
        if self._band_axis is not None:
            if not -len(shape) <= self._band_axis < len(shape) or self._band_axis % len(shape) < 3:
                raise UsageError(f"--channel-axis {channel_axis} must follow the three of space in {shape}")
            shape = tuple(np.delete(shape, self._band_axis).tolist())
        if len(shape) < 2 or 0 in shape:
            raise AcsfcmError(f"there is no image in shape {shape}")
        self._grid = NiftiGrid(image.header, _affine_of(image), shape)
        self.pixels = math.prod(shape)

    @classmethod
    def of_file(cls, file: IO[bytes], channel_axis: ChannelAxis) -> "NiftiReader":
        stream: Any = gzip.GzipFile(fileobj=file) if file.read(2) == b"\x1f\x8b" else file
        file.seek(0)
        is_second = nibabel.Nifti2Header.may_contain_header(stream.read(nibabel.Nifti2Header.sizeof_hdr))
        kind = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
        stream.seek(0)
        return cls(
            kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False), channel_axis, stream
        )

    def decode(self, threads: int | None) -> Decoded:
        voxels, meaning = np.asarray(self._image.dataobj), Meaning()
        while self._stream and self._stream.read(1 << 20):
            pass  # gzip checks its sum only at the end
        if voxels.dtype.names:
            meaning = Meaning("rgb", alpha=3 if len(voxels.dtype.names) == 4 else None)
            voxels = recfunctions.structured_to_unstructured(voxels)
        elif self._band_axis is None:
            voxels = voxels[..., None]
        else:
            voxels = np.moveaxis(voxels, self._band_axis, -1)
        if voxels.dtype.kind == "f" and self._image.get_data_dtype().itemsize <= 2:
            voxels = voxels.astype(np.float32)  # scaled integers, which nibabel widens to 64 bits
        check_samples(voxels.dtype, voxels.shape[-1])
        frames = [StoredPage(page, meaning) for page in np.ascontiguousarray(self._grid.to_pages(voxels))]
        software = self._image.header["descrip"].item().decode("latin-1")
        return Decoded(frames, metadata=self._metadata(), software=software)

    def _metadata(self) -> Metadata:
        depth = self._grid.volume_shape[0]
        # The header holds float32, in which 0.8 is 0.800000012.
        sizes = [float(f"{size:.7g}") for size in nibabel.affines.voxel_sizes(self._grid.affine)]
        steps = self._grid.in_page_order(sizes)
        return Metadata(
            depth,
            is_plain_stack=False,
            spacing=Spacing(steps if depth > 1 else steps[1:], self._grid.unit),
            nifti=self._grid,
        )


def _affine_of(image: Any) -> NDArray[Any]:
    return image.header.get_best_affine() if image.affine is None else image.affine


def write_nifti(path: Path, pages: NDArray[Any], grid: NiftiGrid, is_color: bool, software: str) -> None:
    """Only the geometry is copied from the input's header: its texts may name a patient."""
    voxels = grid.from_pages(pages)
    if is_color:
        colour = np.dtype([(name, np.uint8) for name in "RGBA"[: pages.shape[3]]])
        voxels = recfunctions.unstructured_to_structured(voxels, colour)
    elif len(grid.shape) == 2 and voxels.ndim == 3:
        voxels = voxels[:, :, None]  # or the channels would pass for slices
    kind = nibabel.Nifti2Image if isinstance(grid.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(voxels, None, dtype=voxels.dtype)
    for field in _GEOMETRY.split():
        image.header[field] = grid.header[field]
    image.header["descrip"] = software
    # Without a name or a date, the same result gives the same bytes.
    with path.open("wb") as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
        image.to_stream(stream)
