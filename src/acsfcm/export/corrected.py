"""The image in even light."""

from acsfcm.errors import UsageError
from acsfcm.io.write import Raster
from acsfcm.methods.result import Segmentation


def corrected_raster(result: Segmentation) -> Raster:
    if (image := result.findings.evened) is None:
        raise UsageError("--save corrected goes with --shading.")
    pages = [page.pixels if image.bands > 1 else page.pixels[..., 0] for page in image.pages]
    return Raster(pages, is_color=image.is_color, band_names=image.band_names)
