"""`model.json`: the one set of classes that a batch fits or learns, and applies to every image."""

from pathlib import Path

from acsfcm.errors import AcsfcmError
from acsfcm.io.manifest import OutputManifest
from acsfcm.methods.classes import Fitted

MODEL = "model.json"


class FolderModel:
    def __init__(self, folder: Path, output: Path, overwrite: bool) -> None:
        self.path = output / MODEL
        self._manifest = OutputManifest(output, f"batch/{MODEL}", folder, overwrite)

    @property
    def is_there(self) -> bool:
        return MODEL in self._manifest.names and self.path.is_file()

    def check(self, option: str) -> None:
        """Refuse before the work if `option` would write over a model that is not ours."""
        try:
            self._manifest.check([MODEL])
        except AcsfcmError as error:
            if not self.path.is_file():
                raise
            raise AcsfcmError(f"{error} To apply it, pass --model {self.path} and no {option}.") from None

    def notes_if_current(self, stamp: str) -> list[str] | None:
        return self._manifest.finished(stamp)

    def save(self, fitted: Fitted, stamp: str | None = None) -> list[str]:
        """Returns the fit's notes."""
        text, notes = fitted.model.to_json(), list(fitted.notes)
        self._manifest.write(
            {MODEL: lambda path: path.write_text(text, encoding="utf-8")}, notes, stamp=stamp
        )
        return notes
