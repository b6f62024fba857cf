"""Which of the editor's marks a run of `segment` or `batch` follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from acsfcm.core.errors import UsageError
from acsfcm.core.settings import Settings
from acsfcm.core.text import counted
from acsfcm.jobs.inputs import EDITOR_FILE, MARKS
from acsfcm.jobs.marks import Marks
from acsfcm.jobs.single import naming_errors, read_image
from acsfcm.jobs.store import Store, read_settings
from acsfcm.jobs.teaching import Teaching
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.fit import Fitted

_HINTS = ("points", "exclude", "box", "trimap", "corrections")
_ASKED_FOR_WITH = {
    "subject": "--subject",
    "regions": "-r auto",
    "given": "the -k or --model that they correct",
    "classes": "--examples OUTPUT/marks/{name}",
}


def _project_of(path: Path) -> Path | None:
    """The files that 0.2.0 wrote there for the command line stand for the marks, once these have changed."""
    folders = (own for own in (path, *path.parents) if own.absolute().parent.name == MARKS)
    folder = next((own for own in folders if (own / EDITOR_FILE).is_file()), None)
    return folder if folder and (folder == path or read_settings(folder)["version"] > 1) else None


@dataclass(frozen=True)
class Honouring:
    root: Path
    """Of the marks: in the output folder, unless an option names others."""
    kind: str | None
    """None if options give hints or examples in their place."""
    settings: Settings
    """Without the options that only name the marks."""

    @classmethod
    def of(cls, settings: Settings, output: Path) -> "Honouring":
        files, kind = settings.files(), {"classes": "given"}.get(settings.kind, str(settings.kind))
        options = (name for name in ("trimap", "corrections", "examples") if name in files)
        named = {name: folder for name in options if (folder := _project_of(files[name]))}
        if not named:
            is_hinted = any(getattr(settings, name) is not None for name in (*_HINTS, "examples"))
            return cls(output / MARKS, None if is_hinted else kind, settings)
        folder = next(iter(named.values()))
        if "examples" in files and "examples" not in named:
            raise UsageError("The editor's overrides are for its own strokes: give --examples their folder.")
        if settings.examples or (settings.model and not folder.name.endswith("-given")):
            kind = "classes"
        changes: dict[str, Any] = {name: folder if name == "examples" else None for name in named}
        return cls(folder.absolute().parent, kind, replace(settings, **changes))

    @property
    def teaches(self) -> bool:
        return self.kind == "classes" and self.settings.examples is not None

    @property
    def has_marks(self) -> bool:
        return any(self.root.glob(f"*/{EDITOR_FILE}"))

    def marks(self, source: Path, names: Sequence[str]) -> tuple[dict[str, Marks], list[str]]:
        """Those to follow, and notes on which are used and which are not."""
        if not (self.kind and self.has_marks):
            return {}, ["The options take the place of the editor's marks."] if self.has_marks else []
        notes, store = [], Store(self.root, source, names)
        for kind, options in _ASKED_FOR_WITH.items():
            if count := len(store.marked(kind)):
                unused = f"are for a run with {options.format(name=store.folder.name)}, and are not used"
                verdict = "are used" if kind == self.kind else unused
                notes.append(f"The editor's marks on {counted(count, 'image')} {verdict}.")
        return store.marked(self.kind), notes

    def learn(self, source: Path, names: Sequence[str]) -> Fitted:
        store, settings = Store(self.root, source, names), self.settings

        def analysis_of(path: Path) -> ImageAnalysis:
            with naming_errors(path):
                return ImageAnalysis(read_image(path, settings), settings.threads, settings.deep_model)

        marks = {store.path_of(name): own for name, own in store.marked("classes").items()}
        teaching = Teaching(analysis_of)
        model = teaching.model(teaching.examples(marks, settings), store.class_names, settings)
        assert model and model.taught
        return Fitted(model, model.taught.notes)
