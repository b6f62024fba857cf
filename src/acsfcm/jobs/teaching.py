"""Learn classes once from those of many images that have marks."""

import os
from collections.abc import Sequence
from pathlib import Path

from acsfcm.analysis import Analysis
from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.marks import find_marks
from acsfcm.io.read import peek_pixels
from acsfcm.jobs.inputs import distinct_files
from acsfcm.jobs.single import naming_errors, read_image
from acsfcm.jobs.streamed import should_stream
from acsfcm.methods.classes import Fitted
from acsfcm.methods.examples import learn_classes
from acsfcm.settings import Settings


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

    def _analysis(self, name: str) -> Analysis:
        path, settings = self._folder / name, self._settings
        with naming_errors(path):
            if should_stream(path, settings) and peek_pixels(path) > 1e6 * settings.max_megapixels:
                raise AcsfcmError(
                    f"an example is read whole, and this is over {settings.max_megapixels:g} megapixels. "
                    "Mark a part of it, learn from that with --save model, and apply that with --model; "
                    "or raise --max-megapixels."
                )
            return Analysis(read_image(path, settings), settings.threads, settings.deep_model)

    def learn(self) -> Fitted:
        return learn_classes(map(self._analysis, self.marks), list(self.marks.values()), self._settings)
