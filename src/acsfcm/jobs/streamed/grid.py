"""Cut a large picture into windows to read, and those into tiles to write."""

from dataclasses import dataclass

from acsfcm.image import Window
from acsfcm.threads import spans

Shape = tuple[int, int]

TILE = 512
_TILE_UNIT = 16  # TIFF tiles are multiples of this
_STRIP_WINDOW_PIXELS = 1 << 22
_HALO_WINDOW_TILES = 4  # a halo decodes the chunks all around a window, so large windows waste less


def blocks(shape: Shape, size: Shape) -> list[Window]:
    return [(rows, columns) for rows in spans(shape[0], size[0]) for columns in spans(shape[1], size[1])]


def shifted(window: Window, top: int, left: int) -> Window:
    rows, columns = window
    return slice(rows.start + top, rows.stop + top), slice(columns.start + left, columns.stop + left)


def shape_of(window: Window) -> Shape:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


@dataclass(frozen=True)
class Grid:
    shape: Shape
    tile: Shape
    window: Shape
    """A whole number of tiles."""

    @classmethod
    def fitting(cls, shape: Shape, chunk: Shape, has_halo: bool) -> "Grid":
        """For a picture stored in pieces of shape `chunk`, which should be decoded about once each."""
        tile = _tile_side(chunk[0], across=chunk[1]), _tile_side(chunk[1], across=chunk[0])
        least = _HALO_WINDOW_TILES if has_halo and max(chunk) <= _HALO_WINDOW_TILES * TILE else 1
        height, width = (
            side * max(-(-stored // side), least) for side, stored in zip(tile, chunk, strict=True)
        )
        return cls(shape, tile, (height, width))

    def windows(self) -> list[Window]:
        return blocks(self.shape, self.window)

    def tiles_in(self, window: Window) -> list[Window]:
        return [
            shifted(tile, window[0].start, window[1].start) for tile in blocks(shape_of(window), self.tile)
        ]


def _tile_side(stored: int, across: int) -> int:
    side = TILE
    # A window on strips spans the picture, so the wider that is, the fewer rows it may have.
    while side > max(_TILE_UNIT, stored) and side * across > _STRIP_WINDOW_PIXELS:
        side //= 2
    return side // stored * stored if stored % _TILE_UNIT == 0 and stored <= side else side
