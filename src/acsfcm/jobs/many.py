"""Fit one set of classes to many files: from a sample of each, or from those that have marks."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.io.images.read import peek_pixels
from acsfcm.io.masks.marks import find_marks
from acsfcm.io.tiles import ArraySource, TileSource
from acsfcm.jobs.inputs import distinct_files, should_stream
from acsfcm.jobs.single import naming_errors, read_image
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import Fitted
from acsfcm.methods.classes.preparing import prepared
from acsfcm.methods.classes.sampler import Draw, Sampler
from acsfcm.methods.taught.learning import learn_classes


def sample_file(path: Path, settings: Settings, draw: Draw, budget: int) -> list[Any]:
    """What `draw` takes of the image; for deep classes, its superpixels."""

    def sampled(source: TileSource) -> list[Any]:
        return Sampler.of(prepared(source, settings, None)).draw(draw, budget).samples

    if should_stream(path, settings):
        from acsfcm.jobs.tiff_source import open_tiff_source

        with open_tiff_source(path, settings) as source:
            return sampled(source)
    image = read_image(path, settings)
    if settings.deep:
        from acsfcm.methods.classes.deep import deep_samples

        return deep_samples(ImageAnalysis(image, settings.threads, settings.deep_model))
    return sampled(ArraySource(image, settings.threads))


class Examples:
    """The images that `--examples` has marks for. `names` are their paths below `folder`, with `/`."""

    def __init__(self, folder: Path, names: Sequence[str], settings: Settings) -> None:
        self._folder, self._settings = folder, settings
        found = find_marks(names, settings.files()["examples"], folder)
        self.marks = {names[position]: source for position, source in found.items()}
        self.files = [source.path for source in found.values() if source.path]

    @classmethod
    def among(cls, images: Sequence[Path], settings: Settings) -> "Examples":
        """Of images that may lie in several folders."""
        paths = [os.path.abspath(image) for image in distinct_files(images)]  # noqa: PTH100
        folder = os.path.commonpath(map(os.path.dirname, paths))
        return cls(Path(folder), [Path(path).relative_to(folder).as_posix() for path in paths], settings)

    def _analysis(self, name: str) -> ImageAnalysis:
        path, settings = self._folder / name, self._settings
        with naming_errors(path):
            if should_stream(path, settings) and peek_pixels(path) > 1e6 * settings.max_megapixels:
                raise AcsfcmError(
                    f"an example is read whole, and this is over {settings.max_megapixels:g} megapixels. "
                    "Mark a part of it, learn from that with --save model, and apply that with --model; "
                    "or raise --max-megapixels."
                )
            return ImageAnalysis(read_image(path, settings), settings.threads, settings.deep_model)

    def learn(self) -> Fitted:
        return learn_classes(map(self._analysis, self.marks), list(self.marks.values()), self._settings)
