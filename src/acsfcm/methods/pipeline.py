"""From an analysis and options to a segmentation: choose the method, then label every page."""

import time
from dataclasses import replace

from acsfcm.analysis import Analysis
from acsfcm.blas import one_blas_thread
from acsfcm.errors import UsageError
from acsfcm.features.display import display_levels
from acsfcm.methods.classes import Fitted, check_model, fit_classes
from acsfcm.methods.labelling import Labeller, label_page
from acsfcm.methods.model import as_model
from acsfcm.methods.pixel_labeller import pixel_labellers
from acsfcm.methods.result import Findings, Segmentation
from acsfcm.methods.sampler import Sampler
from acsfcm.methods.shading import evened, wants_evening
from acsfcm.settings import Settings


def _given_classes(analysis: Analysis, settings: Settings) -> Fitted | None:
    """Those of a saved model, or those that the image's own marks teach."""
    if settings.examples is not None:
        from acsfcm.methods.examples import learn_for_image

        return learn_for_image(analysis, settings)
    if settings.model is None:
        return None
    model = as_model(settings.model)
    if model.deep and settings.deep is False:
        raise UsageError("The model uses deep features: leave out --no-deep.")
    if settings.deep and not model.deep:
        raise UsageError("The model has no deep features: leave out --deep.")
    check_model(model, analysis.image, Sampler.of(analysis.image.pages))
    return Fitted(model)


def _find_classes(analysis: Analysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    image, fitted = analysis.image, _given_classes(analysis, settings)
    model = fitted.model if fitted else None
    in_even_light = evened(image, model, settings.threads) if wants_evening(settings, model) else None
    if fitted and fitted.model.deep and fitted.model.taught:
        from acsfcm.methods.examples import taught_labellers

        labellers = taught_labellers(analysis, fitted.model, in_even_light)
        return labellers, replace(Findings.of_classes(fitted, settings), evened=in_even_light)
    if settings.deep or (model and model.deep):
        from acsfcm.methods.deep_classes import find_deep_classes

        if settings.shading:
            raise UsageError("--shading is for classes of pixels or of examples, and these are deep classes.")
        return find_deep_classes(analysis, settings, model)
    if not (fitted or in_even_light or isinstance(settings.classes, int)):
        from acsfcm.methods.inks import fit_inks

        fitted = fit_inks(image, settings)
    fitted = fitted or fit_classes(Sampler.of((in_even_light or image).volumes), settings)
    labellers = pixel_labellers(fitted.model, image, in_even_light, settings.threads)
    return labellers, replace(Findings.of_classes(fitted, settings), evened=in_even_light)


def _find(analysis: Analysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    """Each method is imported when it is first asked for, to keep start-up short."""
    if settings.kind == "classes":
        return _find_classes(analysis, settings)
    if settings.kind == "subject":
        from acsfcm.methods.subject import find_subject

        return find_subject(analysis, settings)
    from acsfcm.methods.regions import find_regions

    return find_regions(analysis, settings)


@one_blas_thread()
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
