"""The eight EXIF orientations."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

ORIENTATION_TAG = 274


class Orientation(NamedTuple):
    """The steps from stored to upright, in order."""

    swap_axes: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    @staticmethod
    def from_exif(value: object) -> "Orientation":
        return _BY_EXIF_VALUE.get(value, Orientation())

    def upright_shape(self, height: int, width: int) -> tuple[int, int]:
        return (width, height) if self.swap_axes else (height, width)

    def upright(self, stored: NDArray[Any]) -> NDArray[Any]:
        """A view of (height, width, ...) samples."""
        turned = stored.swapaxes(0, 1) if self.swap_axes else stored
        return turned[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def stored_window(self, rows: slice, columns: slice, shape: tuple[int, int]) -> tuple[slice, slice]:
        """Where a window on the upright picture, of size `shape`, lies in the stored one."""
        rows = _span(rows, shape[0], self.flip_rows)
        columns = _span(columns, shape[1], self.flip_columns)
        return (columns, rows) if self.swap_axes else (rows, columns)


def _span(span: slice, length: int, flipped: bool) -> slice:
    start, stop, _ = span.indices(length)
    return slice(length - stop, length - start) if flipped else slice(start, stop)


_BY_EXIF_VALUE: dict[object, Orientation] = {
    2: Orientation(False, False, True),
    3: Orientation(False, True, True),
    4: Orientation(False, True, False),
    5: Orientation(True, False, False),
    6: Orientation(True, False, True),
    7: Orientation(True, True, True),
    8: Orientation(True, True, False),
}
