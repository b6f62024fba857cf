"""From a decoded image to its segmentation, by classes or by regions."""

import time
from dataclasses import replace
from typing import Any

from acsfcm.analysis import Analysis
from acsfcm.features.display import display_levels
from acsfcm.features.sampling import Frame
from acsfcm.image import Image
from acsfcm.methods.classes import Fitted, excerpt_for, fit_classes, fit_pages, pixel_budget
from acsfcm.methods.labelling import Labeller, label_page
from acsfcm.methods.model import PixelLabeller, as_model
from acsfcm.methods.result import Findings, Segmentation
from acsfcm.settings import Settings


def excerpts_of(source: Image, settings: Settings, share: float) -> list[Any]:
    """What a fit over many images needs of one, which may take `share` of the sample. They can be pickled."""
    if settings.deep:
        from acsfcm.methods.deep_classes import deep_excerpts

        return deep_excerpts(Analysis(source, settings.threads, settings.deep_model))
    budget = int(share * pixel_budget(settings) / len(source.pages))
    return [excerpt for page in source.pages if (excerpt := excerpt_for(page, settings, budget))]


def fit_excerpts(excerpts: list[Any], settings: Settings) -> Fitted:
    """One set of classes for all the images that the excerpts came from."""
    if settings.deep:
        from acsfcm.methods.deep_classes import fit_deep_classes

        return fit_deep_classes(excerpts, settings)
    return fit_classes(excerpts, settings)


def _find_classes(analysis: Analysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    model = None if settings.model is None else as_model(settings.model)
    if settings.deep or (model and model.deep):
        from acsfcm.methods.deep_classes import find_deep_classes

        return find_deep_classes(analysis, settings, model)
    pages = analysis.image.pages
    fitted = Fitted(model) if model else fit_pages(pages, settings)
    labellers: list[Labeller] = [PixelLabeller(fitted.model, page, Frame.whole(page)) for page in pages]
    return labellers, Findings.of_classes(fitted, settings)


def _find(analysis: Analysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    """Each method is imported when it is first asked for, to keep start-up short."""
    if settings.kind == "classes":
        return _find_classes(analysis, settings)
    if settings.kind == "subject":
        from acsfcm.methods.subject import find_subject

        return find_subject(analysis, settings)
    from acsfcm.methods.regions import find_regions

    return find_regions(analysis, settings)


def cut(analysis: Analysis, settings: Settings, measure: bool = False) -> Segmentation:
    """With `measure`, the summary's totals are taken in the labelling pass rather than on request."""
    started, image = time.perf_counter(), analysis.image
    if image.is_stack:
        settings = settings.for_classes("A stack of pages")
    labellers, findings = _find(analysis, settings)
    fitted = time.perf_counter()
    levels = analysis.keep("display levels", lambda: display_levels(image.pages))
    pages = tuple(
        label_page(labeller, settings.threads, levels if measure else None) for labeller in labellers
    )
    seconds = {"fit": fitted - started, "label": time.perf_counter() - fitted}
    result = Segmentation(image, pages, replace(findings, seconds=seconds), levels)
    if settings.corrections is not None:
        from acsfcm.methods.corrections import corrected

        result = corrected(result, settings.corrections)
    if settings.objects is not None:
        from acsfcm.measure.objects import chosen_label

        chosen_label(settings.objects, result.findings.names, result.count)  # a wrong one fails now
    return result


def segment_source(source: Image, settings: Settings, measure: bool = False) -> Segmentation:
    return cut(Analysis(source, settings.threads, settings.deep_model), settings, measure)
