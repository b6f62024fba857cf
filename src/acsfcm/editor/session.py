"""What the page can ask for. Each method takes one request and returns JSON data, or a JPEG's bytes."""

from typing import Any, NamedTuple

from acsfcm.batch.finding import Found
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.settings import Settings
from acsfcm.editor import answers
from acsfcm.editor.commands import Export, ExportChoices, commands, shown, uses_saved_model
from acsfcm.editor.marks import EditorMarks
from acsfcm.editor.pictures import Picture, Pictures
from acsfcm.editor.project import MODES, MOST_CLASSES, Project, Sheet, shown_name
from acsfcm.editor.teaching import Teaching
from acsfcm.io.atomic import replacing
from acsfcm.web.pictures import jpeg, screen_photo, step_for

_PHOTO_SIDE = 2048


class Call(NamedTuple):
    image: Found
    """The one that the request names; otherwise the first."""
    mode: str
    query: dict[str, str]
    body: dict[str, Any]


class Session:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._pictures = Pictures(project.reading_settings())
        self._teaching = Teaching(project, self._pictures)
        self._export: Export | None = None

    def _picture(self, call: Call) -> Picture:
        return self._pictures.open(self.project.path_of(call.image))

    def overview(self, call: Call) -> dict[str, Any]:
        project = self.project
        return {
            "id": project.id,
            "isFolder": project.is_folder,
            "hasGivenClasses": project.has_given_classes,
            "images": list(project.images),
            "output": str(project.output.absolute()),
            "colours": answers.colours(MOST_CLASSES),
            "outputs": {mode: self._outputs(mode) for mode in MODES},
        }

    def _outputs(self, mode: str) -> list[dict[str, Any]]:
        options = self.project.options_for(mode, self.project.settings["deep"][mode])
        if mode == "classes" and not self.project.has_given_classes:
            options["examples"] = self.project.examples
        offered = (output for output in OUTPUTS.values() if not output.obstacle(Settings(**options)))
        return [
            {"name": output.name, "help": output.help, "isDefault": output.is_default} for output in offered
        ]

    def settings(self, call: Call) -> dict[str, Any]:
        return self.project.settings

    def save_settings(self, call: Call) -> None:
        self.project.save_settings(call.body)

    def marked(self, call: Call) -> list[str]:
        return list(map(shown_name, self.project.marked(call.mode)))

    def image(self, call: Call) -> dict[str, Any]:
        image = self._picture(call).image
        return {
            "name": shown_name(call.image),
            "height": image.shape[0],
            "width": image.shape[1],
            "step": step_for(image.shape, _PHOTO_SIDE),
            "notes": image.notes,
            "marks": {mode: vars(self.project.sheet(call.image, mode)) for mode in MODES},
        }

    def photo(self, call: Call) -> bytes:
        picture = self._picture(call)
        view = picture.view({key: value for key, value in call.query.items() if key != "image"})
        return jpeg(screen_photo(picture.image.crop(*view.window), picture.levels, view.step), is_fine=True)

    def save_marks(self, call: Call) -> None:
        sheet = Sheet(call.body["marks"], int(call.body["revision"]), str(call.body["writer"]))
        marks = EditorMarks.parse(call.mode, sheet.marks)
        if self.project.is_news(call.image, call.mode, sheet, call.body["base"]):
            picture = self._picture(call)
            raster = picture.painters[call.mode].paint(marks.dabs) if marks.dabs else None
            self.project.save(call.image, call.mode, sheet, raster, picture.image.shape)

    def answer(self, call: Call) -> dict[str, Any]:
        picture, body = self._picture(call), call.body
        question = answers.Question(
            EditorMarks.parse(call.mode, body["marks"]),
            self.project.options_for(call.mode, bool(body["deep"])),
            picture.view(body["view"]) if body.get("view") else None,
            bool(body.get("exact")),
            bool(body.get("unsure")),
        )
        if call.mode == "classes" and not self.project.has_given_classes:
            return self._teaching.answer(call.image, picture, question).to_json()
        find = {"subject": answers.subject, "classes": answers.given_classes, "regions": answers.regions}
        return find[call.mode](picture, question).to_json()

    def commands(self, call: Call) -> list[str]:
        return list(map(shown, commands(self.project, call.image, call.mode, ExportChoices(**call.body))))

    def start_export(self, call: Call) -> dict[str, Any]:
        if self._export and self._export.is_running:
            raise AcsfcmError("Another export is still running.")
        choices = ExportChoices(**call.body)
        if not (lines := commands(self.project, call.image, call.mode, choices)):
            raise AcsfcmError("There are no marks to export yet.")
        if uses_saved_model(self.project, call.mode, choices):
            model = self._teaching.saved_model()
            with replacing(self.project.folder / "model.json") as partial:
                partial.write_text(model.to_json(), encoding="utf-8")
        self._export = Export(lines)
        return self._export.to_json()

    def export(self, call: Call) -> dict[str, Any]:
        return self._export.to_json() if self._export else {"isRunning": False}

    def stop_export(self, call: Call | None = None) -> None:
        if self._export:
            self._export.stop()
