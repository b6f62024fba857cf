"""The options of an evaluation."""

from dataclasses import dataclass

from acsfcm.core.errors import UsageError
from acsfcm.io.masks.options import MaskOptions

MATCHES = ("one-to-one", "many-to-one", "none")
SCOPES = ("image", "set")


@dataclass(frozen=True)
class ScoringOptions(MaskOptions):
    match: str = MATCHES[0]
    """How predicted labels are matched to true classes."""
    match_per: str | None = None
    """Match anew in each "image", or once for the "set". By default, once for masks of one model."""
    boundaries: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.match not in MATCHES:
            raise UsageError(f"match is one of {', '.join(MATCHES)}, not {self.match!r}.")
        if self.match_per not in (None, *SCOPES):
            raise UsageError(f"match_per is one of {', '.join(SCOPES)}, not {self.match_per!r}.")
        if self.instances and self.match_per == "set":
            raise UsageError(
                "--instances are numbered anew in each image, so they cannot be matched per set."
            )

    @property
    def matches_once(self) -> bool:
        return self.match_per == "set" and self.match != "none"

    @property
    def pools_predictions(self) -> bool:
        return self.match == "none" or self.matches_once
