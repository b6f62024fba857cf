"""What a batch was asked for, and how it went."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acsfcm.batch.folder import Ledger, Row
from acsfcm.core.output_table import Selection
from acsfcm.core.settings import Settings
from acsfcm.core.text import counted, some_of

_MOST_NOTES = 5


@dataclass(frozen=True)
class BatchRequest:
    folder: Path
    output: Path
    settings: Settings
    outputs: Selection
    overwrite: bool = False
    shared: bool = False
    truth: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    only: str | None = None
    """The one image to add to those that were done before, which are brought up to date."""

    @property
    def makes_model(self) -> bool:
        return self.shared or self.settings.examples is not None

    @property
    def has_one_model(self) -> bool:
        """Whether a label means the same in every image."""
        return self.makes_model or self.settings.model is not None or bool(self.settings.subject)


@dataclass
class BatchOutcome:
    rows: Ledger
    parts: Ledger
    """What each image adds to the files that all share."""
    segmented: int = 0
    resumed: int = 0
    """Done by an earlier run, and not again."""
    edited: int = 0
    """Measured from a mask that someone corrected."""
    failed: int = 0
    unscored: int = 0
    """Their truth is unreadable or does not fit."""
    objects: int | None = None
    """In all the images."""
    dropped: Counter[str] = field(default_factory=Counter)
    """The specks and pinholes that the training labels lack."""
    kinds: set[str] = field(default_factory=set)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """As in `Contents`."""
    remaining: list[str] = field(default_factory=list)
    """Files of earlier results, below the output folder."""
    overall: dict[str, Any] | None = None
    """The scores of all images together."""
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    def add(self, position: int, row: Row) -> None:
        self.rows.put(position, row)
        if "error" in row:
            self.failed += 1
            return
        self.kinds.add(row["kind"])
        if "objects" in row:
            self.objects = (self.objects or 0) + row["objects"]
        self.edited += row["edited"]
        self.resumed += row["resumed"]
        self.segmented += not row["resumed"]
        self.unscored += "score_error" in row

    def image_notes(self) -> list[str]:
        """The commonest notes of single images, each with the names of the images that have it."""
        names = defaultdict(list)
        for row in self.rows:
            for note in row.get("notes", ()):
                names[note].append(row["name"])
        notes = sorted(names, key=lambda note: -len(names[note]))
        lines = [f"{some_of(names[note], 3)}: {note}" for note in notes[:_MOST_NOTES]]
        if len(notes) > _MOST_NOTES:
            lines.append(f"The report has {counted(len(notes) - _MOST_NOTES, 'more note')}.")
        return lines

    def to_json(self) -> dict[str, Any]:
        counts = {
            key: getattr(self, key)
            for key in ("segmented", "resumed", "edited", "failed", "unscored", "objects")
        }
        return counts | {
            "outputs": [str(path) for path in self.files],
            "remaining": self.remaining,
            "skipped": [{"name": name, "reason": reason} for name, reason in self.skipped],
            "notes": self.notes,
            "overall": self.overall,
            "images": list(self.rows),
        }
