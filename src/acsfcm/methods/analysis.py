"""The slow work on one image, done when it is first needed and kept for every later cut."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.threads import one_blas_thread
from acsfcm.engine.fit import Plan
from acsfcm.features.working_image import WorkingImage, make_working_image
from acsfcm.matting.pyramid import Pyramid
from acsfcm.methods.regions.borders import fitted_classifiers
from acsfcm.methods.regions.hierarchy import Hierarchy, build_hierarchy
from acsfcm.methods.regions.superpixels import Superpixels, find_superpixels
from acsfcm.networks.backbone import PATCHES, Patches, model_name, patch_features
from acsfcm.networks.boundaries import BoundaryMap, find_boundaries

T = TypeVar("T")


class ImageAnalysis:
    """What is known of an image, whatever is asked of it. Threads may share one. Never write to its arrays.

    The steps are for a single page. A stack has an analysis for each of its `pages`.
    """

    def __init__(
        self, image: Image, threads: int | None = None, deep_model: str | PathLike[str] | None = None
    ) -> None:
        self.image = image
        self.threads = threads
        self.deep_model = deep_model
        self._kept: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts afresh: locks cannot be pickled, and what is kept can be made again."""
        return type(self), (self.image, self.threads, self.deep_model)

    def lock(self, key: Hashable) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())

    def keep(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` returned when this key was first asked for. The key names all that it depends on."""
        with self.lock(key):
            if key not in self._kept:
                self._kept[key] = compute()
            return self._kept[key]

    def using(self, deep_model: str) -> "ImageAnalysis":
        """The analysis for a saved model that names `deep_model`.

        All copies of the weights are the same, so that folder is used only if it is there and none was given.
        """
        if self.deep_model is not None or not Path(deep_model).is_dir():
            return self
        return self.keep(("using", deep_model), lambda: ImageAnalysis(self.image, self.threads, deep_model))

    @property
    def pages(self) -> tuple["ImageAnalysis", ...]:
        if not self.image.is_stack:
            return (self,)
        return self.keep(
            "pages",
            lambda: tuple(ImageAnalysis(page, self.threads, self.deep_model) for page in self.image.pages),
        )

    @property
    def working(self) -> WorkingImage:
        return self.keep("working", lambda: make_working_image(self.image, self.threads))

    @property
    def patches(self) -> Patches:
        """The pretrained model's features of the working image."""
        return self.keep("patches", lambda: self.patches_of(self.working.rgb))

    def patches_of(self, rgb: NDArray[np.uint8], count: int = PATCHES) -> Patches:
        """The same model's features of any picture, such as a crop, in about `count` patches. Not kept."""
        return patch_features(rgb, model_name(self.deep_model), self.threads, count)

    @property
    def pyramid(self) -> Pyramid:
        return self.keep("pyramid", lambda: Pyramid(self.working.full))

    def boundaries(self, deep: bool) -> BoundaryMap:
        return self.keep(
            ("boundaries", deep),
            lambda: find_boundaries(self.working, self.patches if deep else None, self.threads),
        )

    def superpixels(self, deep: bool, least_basins: int = 0) -> Superpixels:
        return self.keep(
            ("superpixels", deep, least_basins),
            lambda: find_superpixels(
                self.working, self.boundaries(deep), self.patches if deep else None, least_basins
            ),
        )

    def hierarchy(
        self, deep: bool, plan: Plan | None = None, seed: int = 0, least_basins: int = 0
    ) -> Hierarchy:
        """`plan` and `seed` are those of the vote."""
        plan = replace(plan or Plan(), threads=1, tolerance=Plan.tolerance)  # the vote uses neither
        return self.keep(
            ("hierarchy", deep, plan, seed, least_basins),
            lambda: build_hierarchy(
                self.superpixels(deep, least_basins), fitted_classifiers(deep), plan, seed
            ),
        )

    @one_blas_thread()
    def prepare(self, deep: bool) -> None:
        """Do now the slow work that regions need. A stack is left until it is known what is wanted of it."""
        if not self.image.is_stack:
            self.hierarchy(deep)
