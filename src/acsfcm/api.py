"""`acsfcm.segment`, `acsfcm.analyze` and `acsfcm.learn`."""

import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, Literal, Never, ParamSpec

import numpy as np

from acsfcm.core.errors import UsageError
from acsfcm.core.settings import OPTIONS, READING_OPTIONS, Box, Point, Settings
from acsfcm.jobs.single import read_image
from acsfcm.methods import analysis
from acsfcm.methods.model import Model
from acsfcm.pipeline import cut
from acsfcm.result import Result

P = ParamSpec("P")
FilePath = str | os.PathLike[str]


def segment(
    image: Any,
    *,
    regions: int | Literal["auto"] | None = None,
    detail: float | None = None,
    classes: int | Literal["auto"] | None = None,
    examples: Any = None,
    unmarked: int | Literal["none"] | None = None,
    class_field: str | None = None,
    bands: int | str | Sequence[int | str] | None = None,
    model: Model | FilePath | None = None,
    color: Literal["lab", "ab", "rgb", "hsv", "gray", "bands"] | None = None,
    shading: bool | None = None,
    smooth: float | Literal["auto"] | None = None,
    texture: float | None = None,
    spatial: float | None = None,
    distance: Literal["euclidean", "adaptive"] | None = None,
    subject: bool | None = None,
    points: Sequence[Point] | None = None,
    exclude: Sequence[Point] | None = None,
    box: Box | Sequence[Box] | None = None,
    trimap: Any = None,
    objects: int | str | Sequence[int | str] | None = None,
    split: Literal["auto", "none"] | None = None,
    diameter: float | str | None = None,
    max_size: int | None = None,
    min_size: int | Literal["auto"] | None = None,
    pixel_size: str | None = None,
    deep: bool | None = None,
    deep_model: FilePath | None = None,
    mask: Any = None,
    channel_axis: int | Literal["auto", "none"] | None = "auto",
    alpha: Literal["mask", "band"] | None = None,
    white: float | None = None,
    corrections: Any = None,
    max_megapixels: float | None = None,
    search: Literal["guided", "paper", "none"] | None = None,
    m: float | None = None,
    nests: int | None = None,
    iterations: int | None = None,
    sample_size: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **unknown: Never,
) -> Result | Any:
    """Cut an image into regions, group its pixels into classes, or find its subject.

    Parameters
    ----------
    image : path, PIL image, NumPy array or Dask array
    {options}

    Returns
    -------
    Result
        A Dask array gives a `LazyResult` instead, whose `labels` and `memberships()` are Dask arrays.

    Raises
    ------
    AcsfcmError
        For any input or option that cannot be used.

    See Also
    --------
    analyze : Do the slow work once, for many cuts of one image.
    learn : Teach classes by example.

    Examples
    --------
    >>> result = acsfcm.segment("photo.jpg", classes=5)
    >>> result.save("outputs")
    """
    settings = _settings({name: value for name, value in locals().items() if name in OPTIONS} | unknown)
    if _is_dask_array(image):
        from acsfcm.lazy import segment_lazily

        return segment_lazily(image, settings)
    return _result(_analysis_of(image, settings), settings)


def _with_the_keywords_of(
    function: Callable[Concatenate[Any, P], Any],
) -> Callable[[Callable[..., Result]], Callable[Concatenate[Any, P], Result]]:
    """Lets editors complete a method's keywords from another function's."""
    return lambda method: method


class Analysis:
    """An image with its slow work done, as `analyze` returns it. Threads may share one."""

    def __init__(self, work: analysis.ImageAnalysis, options: dict[str, Any]) -> None:
        self.work = work
        self._options = options

    @_with_the_keywords_of(segment)
    def segment(self, **options: Any) -> Result:
        """What `acsfcm.segment` gives with these options and those that `analyze` was given."""
        given = {name: value for name, value in options.items() if value is not None}
        if fixed := [name for name in given if name in (*READING_OPTIONS, "deep_model")]:
            raise UsageError(f"{fixed[0]} bears on the analysis itself: give it to analyze().")
        merged = self._options | given
        if merged["deep"] is False:
            merged["deep_model"] = None
        return _result(self.work, _settings(merged))

    def __repr__(self) -> str:
        *_, height, width = self.work.image.shape
        return f"<Analysis: {width}×{height}>"


def analyze(
    image: Any,
    *,
    deep: bool | None = None,
    deep_model: FilePath | None = None,
    mask: Any = None,
    channel_axis: int | Literal["auto", "none"] | None = "auto",
    alpha: Literal["mask", "band"] | None = None,
    white: float | None = None,
    pixel_size: str | None = None,
    max_megapixels: float | None = None,
    threads: int | None = None,
    **unknown: Never,
) -> Analysis:
    """Read an image and do the slow work on it once, so that each cut of it is quick.

    Parameters
    ----------
    image : path, PIL image or NumPy array
    {options}

    Returns
    -------
    Analysis
        Its `segment` takes the other options of `acsfcm.segment`, and gives the same results.

    Examples
    --------
    >>> analysis = acsfcm.analyze("photo.jpg", deep=True)
    >>> analysis.segment(regions=12)
    >>> analysis.segment(points=[(310, 120)], exclude=[(20, 400)])
    """
    options = {name: value for name, value in locals().items() if name in OPTIONS}
    if unknown:
        raise UsageError(f"analyze has no option {min(unknown)!r}: options of a cut go to its segment().")
    if _is_dask_array(image):
        raise UsageError("An analysis needs the whole image in memory: pass array.compute().")
    settings = _settings(options)
    work = _analysis_of(image, settings)
    work.prepare(bool(settings.deep))
    return Analysis(work, options)


def learn(
    images: Sequence[Any],
    examples: Sequence[Any] | FilePath,
    *,
    unmarked: int | Literal["none"] | None = None,
    class_field: str | None = None,
    bands: int | str | Sequence[int | str] | None = None,
    shading: bool | None = None,
    deep: bool | None = None,
    deep_model: FilePath | None = None,
    channel_axis: int | Literal["auto", "none"] | None = "auto",
    alpha: Literal["mask", "band"] | None = None,
    white: float | None = None,
    pixel_size: str | None = None,
    max_megapixels: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **unknown: Never,
) -> Model:
    """Learn named classes from images with marks on them.

    Parameters
    ----------
    images : list of paths, PIL images or arrays
    examples : list of paths or arrays, or a path
        Each image's marks: a few strokes, or a whole mask. A masked array's masked pixels are unmarked.
        A folder or COCO file is paired with the images by name.
    {options}

    Returns
    -------
    Model
        Pass it to `segment` as `model=`. Its `taught.notes` say how well each class is recognised.

    Examples
    --------
    >>> model = acsfcm.learn(["a.jpg", "b.jpg"], ["marks/a.png", "marks/b.png"])
    >>> acsfcm.segment("new.jpg", model=model)
    """
    options = {name: value for name, value in locals().items() if name in OPTIONS}
    if unknown:
        raise UsageError(f"learn has no option {min(unknown)!r}: it chooses its features from the examples.")
    from acsfcm.methods.taught.learning import learn_from

    settings = _settings(options)
    return learn_from(images, examples, partial(_analysis_of, settings=settings), settings).model


def _settings(options: dict[str, Any]) -> Settings:
    if unknown := sorted(options.keys() - OPTIONS.keys()):
        raise UsageError(f"There is no option {unknown[0]!r}. The options are {', '.join(OPTIONS)}.")
    # Here None says that there is no such axis, whereas to `Settings` it means "not given".
    if options["channel_axis"] is None:
        options = options | {"channel_axis": "none"}
    return Settings(**options)


def _is_dask_array(image: Any) -> bool:
    return isinstance(image, getattr(sys.modules.get("dask.array"), "Array", ()))


def _analysis_of(given: Any, settings: Settings) -> analysis.ImageAnalysis:
    image = read_image(given, settings)
    if isinstance(given, np.ndarray) and np.may_share_memory(image.pixels, given):
        # Memberships and outputs are computed later, when the caller may have reused the array.
        image = replace(image, pixels=image.pixels.copy())
    return analysis.ImageAnalysis(image, settings.threads, settings.deep_model)


def _result(work: analysis.ImageAnalysis, settings: Settings) -> Result:
    found = cut(work, settings)
    return Result(found.source, found.pages, found.findings, found.levels)


def _document_options(function: Any) -> None:
    """Put each option's one description into the function's docstring."""
    if not function.__doc__:  # as under python -OO
        return
    entries = [
        f"{name} : {OPTIONS[name].accepts}\n    {OPTIONS[name].help}" for name in function.__kwdefaults__
    ]
    indent = function.__doc__.partition("{options}")[0].rpartition("\n")[2]
    function.__doc__ = function.__doc__.replace(
        "{options}", textwrap.indent("\n".join(entries), indent).lstrip()
    )


_document_options(segment)
_document_options(analyze)
_document_options(learn)
