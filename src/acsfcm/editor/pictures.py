"""The few images that are open, each with its analysis."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.core.windows import Window
from acsfcm.features.value_range import display_levels
from acsfcm.jobs.marks import Marks
from acsfcm.jobs.single import naming_errors, read_image
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.result import Segmentation
from acsfcm.pipeline import cut

_MOST_OPEN = 2


class Viewport(NamedTuple):
    """Every `step`th pixel of a part of the picture."""

    left: int
    top: int
    right: int
    bottom: int
    step: int

    @property
    def window(self) -> Window:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def taken(self) -> Window:
        return slice(self.top, self.bottom, self.step), slice(self.left, self.right, self.step)

    def box(self, shape: tuple[int, ...]) -> list[int]:
        """What the pixels taken cover, as x, y, width and height."""
        return [self.left, self.top, shape[1] * self.step, shape[0] * self.step]


class Picture:
    def __init__(self, path: Path, settings: Settings) -> None:
        with naming_errors(path):
            self.image = read_image(path, settings)
        if self.image.is_stack:
            raise AcsfcmError(f"{path} is a stack or a volume, and the editor is for single pictures.")
        self.analysis = ImageAnalysis(self.image, settings.threads, settings.deep_model)
        self.levels = display_levels([self.image])
        self._last: dict[str, tuple[Any, Any]] = {}

    def view(self, given: dict[str, Any]) -> Viewport:
        height, width = self.image.shape
        view = Viewport(
            **{"left": 0, "top": 0, "right": width, "bottom": height}
            | {key: int(value) for key, value in given.items()}
        )
        if not (
            0 <= view.left < view.right <= width and 0 <= view.top < view.bottom <= height and view.step > 0
        ):
            raise ValueError("the view is not within the picture")
        return view

    def last(self, what: str, key: Any, work_out: Callable[[], Any] | None) -> Any:
        """The last such thing is kept. If it was for another key, it is worked out, or else is None."""
        kept = self._last.get(what)
        if not (kept and kept[0] == key):
            if not work_out:
                return None
            kept = self._last[what] = key, work_out()
        return kept[1]

    @staticmethod
    def key_of(settings: Settings, marks: Marks) -> Any:
        return replace(settings, corrections=None, trimap=None, threads=None), marks.dabs

    def cut(self, settings: Settings, marks: Marks) -> Segmentation:
        """The full-size result before its corrections, which only ask for it again."""
        plain = replace(settings, corrections=None)
        return self.last("cut", self.key_of(settings, marks), lambda: cut(self.analysis, plain))


class Pictures:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._kept: dict[tuple[Path, int], Picture] = {}  # the latest used comes last

    def open(self, path: Path, keep: bool = True) -> Picture:
        """Without `keep`, a picture that is not open yet displaces none that is."""
        try:
            key = path, path.stat().st_mtime_ns
        except OSError as error:
            raise AcsfcmError(f"{path}: cannot be read ({error.strerror}).") from error
        if not keep:
            return self._kept.get(key) or Picture(path, self._settings)
        with self._lock:
            picture = self._kept.get(key) or Picture(path, self._settings)
            others = [entry for entry in self._kept.items() if entry[0] != key]
            self._kept = dict([*others, (key, picture)][-_MOST_OPEN:])
            return picture
