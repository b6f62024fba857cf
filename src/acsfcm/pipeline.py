"""From pixels and options to a segmentation: sample, fit, label and measure."""

import time
from dataclasses import replace
from functools import partial

from acsfcm.core.errors import UsageError
from acsfcm.core.settings import Settings
from acsfcm.core.threads import one_blas_thread
from acsfcm.features.value_range import display_levels
from acsfcm.io.tiles import ArraySource, TileSource
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import Fitted, fit_classes
from acsfcm.methods.classes.labeller import pixel_labellers
from acsfcm.methods.classes.preparing import prepared
from acsfcm.methods.classes.sampler import Sampler
from acsfcm.methods.labelling import Labeller, label_page
from acsfcm.methods.model import Model, as_model
from acsfcm.methods.result import Findings, Segmentation


def given_model(settings: Settings) -> Model | None:
    if settings.model is None:
        return None
    model = as_model(settings.model)
    if model.features.deep and settings.deep is False:
        raise UsageError("The model uses deep features: leave out --no-deep.")
    if settings.deep and not model.features.deep:
        raise UsageError("The model has no deep features: leave out --deep.")
    return model


def fit(source: TileSource, settings: Settings, model: Model | None, most_tiles: int | None = None) -> Fitted:
    """The classes of a `prepared` source: those of the given model, or else fitted to a sample."""
    return Fitted(model) if model else fit_classes(Sampler.of(source), settings, most_tiles)


def class_labellers(model: Model, analysis: ImageAnalysis, source: ArraySource) -> list[Labeller]:
    """One for each page of an image in memory."""
    if not model.features.deep:
        return pixel_labellers(model, source)
    if model.taught:
        from acsfcm.methods.taught.deep import taught_labellers

        return taught_labellers(analysis, model, source.prepared)
    from acsfcm.methods.classes.deep import superpixel_labellers

    return superpixel_labellers(analysis, model)


def _find_classes(analysis: ImageAnalysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    fitted, model = None, given_model(settings)
    if settings.examples is not None:
        from acsfcm.methods.taught.learning import learn_for_image

        fitted = learn_for_image(analysis, settings)
        model = fitted.model
    has_superpixels = bool(model.features.deep and not model.taught if model else settings.deep)
    if has_superpixels and settings.shading:
        raise UsageError("--shading is for classes of pixels or of examples, and these are deep classes.")
    if has_superpixels and not model:
        from acsfcm.methods.classes.deep import deep_samples, fit_deep_classes

        fitted = fit_deep_classes(deep_samples(analysis), settings)
    source = prepared(ArraySource(analysis.image, settings.threads), settings, model)
    fitted = fitted or fit(source, settings, model)
    findings = Findings.of_classes(fitted, replace(settings, deep=True) if has_superpixels else settings)
    is_seen_as_photo = fitted.model.taught and fitted.model.features.deep and not analysis.image.is_stack
    if is_seen_as_photo and len(settings.objects or ()) == 1 and settings.diameter is None:
        from acsfcm.methods.subject.things import things_in

        findings = replace(findings, instances=partial(things_in, analysis))
    return class_labellers(fitted.model, analysis, source), replace(findings, prepared=source.prepared)


def _find(analysis: ImageAnalysis, settings: Settings) -> tuple[list[Labeller], Findings]:
    """Each method is imported when it is first asked for, to keep start-up short."""
    if settings.kind == "classes":
        return _find_classes(analysis, settings)
    if settings.kind == "subject":
        from acsfcm.methods.subject.search import find_subject

        return find_subject(analysis, settings)
    from acsfcm.methods.regions.cut import find_regions

    return find_regions(analysis, settings)


@one_blas_thread()
def cut(analysis: ImageAnalysis, settings: Settings, measure: bool = False) -> Segmentation:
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
    result.findings.object_labels()  # a wrong one fails now
    return result
