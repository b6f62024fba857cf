"""What labelme, COCO and GeoJSON files have in common: JSON, and shapes painted over one another."""

import json
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.colors import NO_DATA
from acsfcm.evaluation.masks.stored import BACKGROUND, Stored, narrowed
from acsfcm.evaluation.overlap import Labels
from acsfcm.io.formats.detect import open_file

IGNORE = "__ignore__"


@contextmanager
def following(form: str) -> Iterator[None]:
    """Report a document that lacks a field of its format, or holds the wrong type in one."""
    try:
        yield
    except AcsfcmError:
        raise
    except KeyError as error:
        raise AcsfcmError(f"not valid {form}: {error} is missing") from error
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise AcsfcmError(f"not valid {form} ({error})") from error


def read_json(path: Path) -> Any:
    with open_file(path) as file, following("JSON"):
        return json.loads(file.read())


def _has_only_gaps(labels: Labels) -> bool:
    """Polygons that tile a picture leave a few pixels between them, which are no background."""
    is_blank = labels == 0
    if not 0 < np.count_nonzero(is_blank) < labels.size / 1000:
        return False
    from scipy.ndimage import binary_erosion

    return not binary_erosion(is_blank, np.ones((3, 3))).any()


class Legend:
    """Gives each category, or each object, the value to paint it with. What no shape covers is 0."""

    def __init__(self, instances: bool, blank: Hashable = None) -> None:
        """With `blank`, shapes that are named background are told from what no shape covers."""
        self._instances = instances
        self._values: dict[tuple[str, Hashable], int] = {(BACKGROUND, blank): 0}
        self.has_empty_shape = False

    def value(self, category: str, identity: Hashable) -> int:
        key = category, identity if self._instances and category != BACKGROUND else None
        return NO_DATA if category == IGNORE else self._values.setdefault(key, len(self._values))

    def mask(self, labels: Labels, form: str, numbers: Mapping[str, int] | None = None) -> Stored:
        notes = ["a shape has no area"] if self.has_empty_shape else []
        if not self._instances and _has_only_gaps(labels):
            labels = np.where(labels == 0, NO_DATA, labels)
            notes.append("the few pixels between its shapes are void")
        return Stored(
            narrowed(labels)[None],
            f"{form} by {'instance' if self._instances else 'category'}",
            frozenset({NO_DATA}),
            names={} if self._instances else {value: name for (name, _), value in self._values.items()},
            numbers=numbers or {},
            notes=tuple(notes),
        )
