"""What a segmentation found."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats
from acsfcm.errors import UsageError
from acsfcm.features.levels import Levels
from acsfcm.features.shading_fit import looks_shaded
from acsfcm.image import Image
from acsfcm.methods.classes import Fitted
from acsfcm.methods.labelling import Memberships, Page, fill_memberships, label_page
from acsfcm.methods.model import Model
from acsfcm.methods.tally import Tally, total
from acsfcm.option import Kind
from acsfcm.settings import Settings

if TYPE_CHECKING:
    from acsfcm.measure.objects import Objects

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
    """Whether a person has corrected the labels."""
    evened: Image | None = None
    """With `shading`: the image in even light, which is what was classified."""

    @classmethod
    def of_classes(cls, fitted: Fitted, settings: Settings) -> "Findings":
        model = fitted.model
        return cls(
            "classes",
            settings,
            model.label_centers,
            model.feature_names,
            model.m,
            fitted.notes,
            fitted.history,
            fitted.evidence,
            model,
            names=model.names,
        )

    @property
    def has_plain_background(self) -> bool:
        """Whether the classes are just two, found unaided and by colour: things, and their ground."""
        model = self.model
        if not model or len(model.centers) != 2 or model.taught or self.is_edited:
            return False
        return not (model.deep or model.extractor.texture or model.extractor.position_scale)

    @property
    def may_follow_the_light(self) -> bool:
        settings = self.settings
        is_by_brightness = self.model and self.model.extractor.color != "ab" and not self.model.deep
        is_unaided = settings.model is None and settings.examples is None and not self.is_edited
        return bool(is_by_brightness and is_unaided and not (settings.shading or settings.spatial))

    def objective(self, tally: Tally) -> float:
        """J over every pixel, in the centres' units."""
        return tally.objective * (self.model.extractor.unit**2 if self.model else 1)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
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
        if self.model and self.model.taught:
            notes += self.model.notes_on(self.tally)
        middle = self.pages[len(self.pages) // 2]
        if self.findings.may_follow_the_light and looks_shaded(middle.picture, middle.labels):
            notes += (_SHADING_ADVICE,)
        return notes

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
        from acsfcm.measure.objects import chosen_label, find_objects

        label = chosen_label(settings.objects, self.findings.names, self.count)
        certainty = self.membership_planes("largest").reshape(self.source.shape)
        evened = self.findings.evened
        return find_objects(
            self.source,
            self.labels,
            label,
            certainty,
            settings.min_size,
            self.findings.has_plain_background,
            evened.pixels if evened else None,
        )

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
