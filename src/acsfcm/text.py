"""Users' text on a terminal."""

import re
import sys


def printable(text: str) -> str:
    """Without control characters, or what the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text).encode(encoding, "replace").decode(encoding)
