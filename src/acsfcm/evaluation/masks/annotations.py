"""What labelme and COCO files have in common: JSON, and shapes painted over one another."""

import json
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.files import check_size
from acsfcm.evaluation.masks.stored import BACKGROUND, Stored, whole_numbers
from acsfcm.io.formats.detect import open_file

IGNORE = "__ignore__"
Shape = tuple[str, Hashable, NDArray[np.bool_]]
"""A category, what tells its objects apart, and the pixels covered."""


def read_json(path: Path) -> Any:
    with open_file(path) as file:
        try:
            return json.loads(file.read())
        except ValueError as error:
            raise AcsfcmError(f"not valid JSON ({error})") from error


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


def paint(size: tuple[int, int], shapes: Iterable[Shape], instances: bool, kind: str, **facts: Any) -> Stored:
    """Later shapes cover earlier ones, and what none covers is background."""
    check_size(size[0] * size[1])
    labels = np.zeros(size, np.int32)
    values: dict[tuple[str, Hashable], int] = {(BACKGROUND, None): 0}
    for category, identity, covered in shapes:
        is_object = instances and category not in (BACKGROUND, IGNORE)
        labels[covered] = values.setdefault((category, identity if is_object else None), len(values))
    names = {value: category for (category, _), value in values.items()}
    kind += " by instance" if instances else " by category"
    return Stored((whole_numbers(labels)[None],), kind, names=names, instances=instances, **facts)
