"""Text for people: users' names on a terminal, counts and lists."""

import re
import sys
from collections.abc import Collection
from itertools import islice


def printable(text: str) -> str:
    """Without control characters, or what the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text).encode(encoding, "replace").decode(encoding)


def counted(count: int, one: str, many: str | None = None) -> str:
    """Such as "1 image" or "3 images"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some_of(names: Collection[str], most: int = 4) -> str:
    """Such as "a, b, c, d and 3 more"."""
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(islice(names, most))} and {len(names) - most:,} more"
