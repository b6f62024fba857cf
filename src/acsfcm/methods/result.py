"""What a segmentation found."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import UsageError
from acsfcm.core.image import Image
from acsfcm.core.settings import Kind, Settings
from acsfcm.engine.fcm import Floats
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Levels
from acsfcm.features.shading import looks_shaded
from acsfcm.io.masks import HasMask
from acsfcm.io.tiles import ArraySource, Tile
from acsfcm.measure.scale import Scale, scale_of
from acsfcm.methods.classes.fit import Fitted
from acsfcm.methods.labelling import Memberships, Page, Tally, fill_memberships, label_page, total
from acsfcm.methods.model import Model

if TYPE_CHECKING:
    from acsfcm.io.masks.sources import MaskSource
    from acsfcm.methods.objects.finder import Objects

_UNLIKE_EXAMPLES = (
    "This image is unlike any example, so its labels are guesses. Mark it too, and learn again."
)
_SHADING_ADVICE = "The classes follow a smooth change of brightness. If that is uneven light, add --shading."


@dataclass(frozen=True)
class Findings:
    """All that is known of a segmentation apart from its pixels."""

    kind: Kind
    settings: Settings
    centers: Floats
    feature_names: list[str]
    m: float
    notes: tuple[str, ...] = ()
    history: list[float] = field(default_factory=list)
    evidence: dict[str, Any] | None = None
    model: Model | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    is_edited: bool = False
    """Whether another program has changed the mask."""
    unedited: NDArray[Any] | None = None
    """The labels as they were before that, or before a person's corrections."""
    prepared: Image | None = None
    """With `bands` or `shading`: the image as it was classified."""
    doubt: float | None = None
    """For a subject: how likely its mask is to be wrong, from 0 to 1. Its alpha cannot say that."""
    instances: Callable[[NDArray[np.bool_]], NDArray[Any] | None] | None = None
    """Numbers the things in a mask of the picture, or gives None and leaves them to the usual splitting."""
    object_edits: "Callable[[Callable[[NDArray[Any] | None], Objects]], Objects] | None" = None
    """Gives the objects as a person has corrected them, from a function that measures given numbers."""

    @classmethod
    def of_classes(cls, fitted: Fitted, settings: Settings) -> "Findings":
        model = fitted.model
        return cls(
            "classes",
            settings,
            model.label_centers,
            model.classifier.axis_names(model.features),
            model.m,
            fitted.notes,
            fitted.history,
            fitted.evidence,
            model,
            names=model.names,
        )

    @property
    def ids(self) -> dict[int, int]:
        """For classes that were taught, the examples' own number for each label."""
        return self.model.classifier.ids if self.model else {}

    @property
    def has_plain_background(self) -> bool:
        """Whether the classes are just two, found unaided and by colour: things, and their ground."""
        model = self.model
        if not model or len(model.centers) != 2 or self.ids:
            return False
        return not (model.features.deep or model.features.texture or model.features.position_scale)

    @property
    def may_follow_the_light(self) -> bool:
        settings = self.settings
        is_by_brightness = self.model and self.model.features.color != "ab" and not self.model.features.deep
        is_unaided = settings.model is None and settings.examples is None and not self.is_edited
        return bool(is_by_brightness and is_unaided and not (settings.shading or settings.spatial))

    def object_labels(self) -> list[int]:
        """Those that `--objects` names."""
        return list(dict.fromkeys(map(self._label_named, self.settings.objects or ())))

    def _label_named(self, wanted: int | str) -> int:
        """A name may be in another case, if that leaves no doubt."""
        names, count = self.names, len(self.centers)
        if isinstance(wanted, int) and 1 <= wanted <= count:
            return wanted
        for spelling in (str, str.casefold):
            found = [label for label, name in names.items() if spelling(name) == spelling(str(wanted))]
            if len(found) == 1:
                return found[0]
        known = ", ".join(f"{label} ({name})" for label, name in sorted(names.items()))
        choice = f"one of {known}" if known else f"a number from 1 to {count}" if count > 1 else "1"
        raise UsageError(f"--objects {wanted} is not one of this image's labels: choose {choice}.")

    def objective(self, tally: Tally) -> float:
        """J over every pixel, in the centres' units."""
        return tally.objective * (self.model.features.unit**2 if self.model else 1)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(HasMask):
    source: Image
    pages: tuple[Page, ...]
    findings: Findings
    levels: Levels
    """How the source is shown on a screen."""

    @cached_property
    def labels(self) -> NDArray[Any]:
        """(height, width), or (pages, height, width) for a stack: 1..k, and 0 where left out."""
        return (
            self.pages[0].labels if len(self.pages) == 1 else np.stack([page.labels for page in self.pages])
        )

    @property
    def centers(self) -> Floats:
        """(k, features); for classes, in the colour space's own units."""
        return self.findings.centers

    @property
    def count(self) -> int:
        return len(self.centers)

    @property
    def model(self) -> Model | None:
        """The classes, to save or to apply to other pictures; None for regions."""
        return self.findings.model

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What the user should know, such as that there are fewer classes than were asked for."""
        notes = self.source.notes + self.findings.notes
        if self.is_unlike_examples:
            notes += (_UNLIKE_EXAMPLES,)
        middle = self.pages[len(self.pages) // 2]
        if self.findings.may_follow_the_light and looks_shaded(middle.picture, middle.labels):
            notes += (_SHADING_ADVICE,)
        return notes + (self.objects.notes if self.objects else ())

    @cached_property
    def is_unlike_examples(self) -> bool:
        model = self.model
        if not (model and isinstance(model.features, FilterBank)):
            return False
        return model.classifier.is_unfamiliar(self.tally) or model.features.looks_rescaled(self.source)

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of a whole page."""
        return self.pages[0].labels.shape

    @property
    def overview_step(self) -> int | None:
        """For an image that was read in tiles, `pages` hold only every nth pixel of every nth row."""
        return None

    @cached_property
    def scale(self) -> Scale | None:
        return scale_of(self.source, self.shape)

    @cached_property
    def sizes(self) -> Floats | None:
        """Each label's area or volume in real units, from label 0; for a series, (labels, time points)."""
        scale, volumes = self.scale, self.source.volumes
        if scale is None:
            return None
        if scale.is_uniform and len(volumes) == 1:
            return self.tally.pixels.astype(float) * scale.pixel_size
        each = [scale.sizes(part, self.count) for part in self.labels.reshape(-1, *volumes[0].shape)]
        return np.transpose(each) if len(each) > 1 else each[0]

    def as_mask(self, role: str, instances: bool) -> "MaskSource":
        from acsfcm.io.masks.given import result_mask
        from acsfcm.io.masks.stored import Grid

        found = self.objects if instances else None
        labels = found.numbers if found else np.array([page.labels for page in self.pages])
        names = None if found else self.findings.names
        return result_mask(role, labels, instances, names, self.findings.ids, Grid.of(self.source))

    @cached_property
    def tally(self) -> Tally:
        threads = self.findings.settings.threads
        tallies = (page.tally or label_page(page.labeller, threads, self.levels).tally for page in self.pages)
        return total([tally for tally in tallies if tally])

    @property
    def objective(self) -> float:
        """J over every pixel."""
        return self.findings.objective(self.tally)

    @cached_property
    def alpha(self) -> NDArray[np.float32]:
        """The subject's membership, (height, width): 1 inside it, 0 outside, and between on its edge."""
        if self.findings.kind != "subject":
            raise UsageError("Only a subject has an alpha: pass subject=True, or use memberships().")
        return self.membership_planes()[0, 0]

    @cached_property
    def objects(self) -> "Objects | None":
        """The separate objects of the class that `objects=` names, with their measurements."""
        settings = self.findings.settings
        if settings.objects is None:
            return None
        from acsfcm.methods.objects.finder import ObjectRequest, find_objects

        findings, shape = self.findings, (-1, *self.source.volumes[0].shape)
        certainty = self.membership_planes("largest")
        inside = np.isin(self.labels, findings.object_labels())
        request = ObjectRequest.of(self, int(np.count_nonzero(inside)))

        def labels_of(tile: Tile) -> Any:
            planes = self.labels, certainty, findings.unedited
            return [None if own is None else own.reshape(shape)[tile.part][tile.window] for own in planes]

        def found(given: NDArray[Any] | None) -> "Objects":
            return find_objects(
                ArraySource(self.source, settings.threads, findings.prepared),
                labels_of,
                request if given is None else replace(request, given=given.reshape(shape)),
            )

        if findings.object_edits:
            return findings.object_edits(found)
        return found(findings.instances(inside) if findings.instances and settings.split != "none" else None)

    def membership_planes(self, which: Memberships = "all") -> NDArray[np.float32]:
        """(pages, k, height, width); one plane instead of k for "largest"."""
        planes = np.empty(
            (len(self.pages), self.count if which == "all" else 1, *self.pages[0].labels.shape), np.float32
        )
        for page, out in zip(self.pages, planes, strict=True):
            fill_memberships(page.labeller, out, which, self.findings.settings.threads)
        return planes

    def memberships(self) -> NDArray[np.float32]:
        """The labels' shape plus an axis of k; [..., i] is label i + 1. Left-out pixels have zeros."""
        planes = np.moveaxis(self.membership_planes(), 1, -1)
        return planes[0] if len(self.pages) == 1 else planes
