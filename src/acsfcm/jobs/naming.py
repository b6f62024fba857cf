"""Give every input its own output stem."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from acsfcm.io.names import stem_of


def folded(stem: str) -> str:
    """As a file system that ignores case and Unicode form sees it."""
    return unicodedata.normalize("NFC", stem).casefold()


def output_stems(paths: Sequence[Path]) -> list[str]:
    """`photo` where that is unique; else `photo.jpg`, else `folder_photo.jpg`, else that with a number."""
    stems = [stem_of(path.name) for path in paths]
    longer_names = (
        lambda index: paths[index].name,
        lambda index: f"{paths[index].absolute().parent.name}_{paths[index].name}",
        lambda index: f"{stems[index]}-{index + 1}",
    )
    for longer in longer_names:
        uses = Counter(map(folded, stems))
        stems = [longer(index) if uses[folded(stem)] > 1 else stem for index, stem in enumerate(stems)]
    return stems
