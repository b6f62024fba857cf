"""The one mask reader, behind `evaluate`, `--mask` (`keep`) and `--examples` (`marks`)."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acsfcm.io.masks.sources import MaskSource


class HasMask(ABC):
    """A result of ours, which can stand wherever a mask can. It is here so that results load no reader."""

    @abstractmethod
    def as_mask(self, role: str, instances: bool) -> "MaskSource": ...
