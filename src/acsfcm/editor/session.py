"""What the page can ask for. Each method takes one request and returns JSON data, a JPEG's bytes or files."""

import base64
import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from acsfcm.batch.finding import Found
from acsfcm.batch.tasks import MARKS_NOT_USED
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.finish import Finish
from acsfcm.core.output_table import OUTPUTS, Selection
from acsfcm.core.settings import Settings
from acsfcm.editor import answers
from acsfcm.editor.answers import Question
from acsfcm.editor.exporting import Export, exported_files
from acsfcm.editor.pictures import Picture, Pictures
from acsfcm.editor.project import BACKDROP, MODES, MOST_CLASSES, Project
from acsfcm.features.bands import band_names
from acsfcm.io.atomic import replacing
from acsfcm.jobs.single import Job, JobRun
from acsfcm.jobs.store import Sheet
from acsfcm.jobs.teaching import Teaching
from acsfcm.web.pictures import jpeg, screen_photo, step_for

_PHOTO_SIDE, _ANSWER_SIDE = 2048, 1400
_PROMPTS = (
    "Paint a stroke for each of two classes or more. The whole picture then follows.",
    "Now choose another class, and paint a stroke of that.",
)


class Call(NamedTuple):
    image: Found
    """The one that the request names; otherwise the first."""
    mode: str
    query: dict[str, str]
    body: dict[str, Any]


class Session:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._pictures = Pictures(project.reading)
        self._teaching = Teaching(lambda path: self._pictures.open(path, keep=False).analysis)
        self._export: Export | None = None
        self._exported: tuple[list[str], str | None] = [], None

    def _picture(self, call: Call, keep: bool = True) -> Picture:
        return self._pictures.open(self.project.store.path_of(call.image.name), keep)

    def overview(self, call: Call) -> dict[str, Any]:
        project = self.project
        project.find_images()
        return {
            "id": project.id,
            "isFolder": project.is_folder,
            "hasGivenClasses": project.has_given_classes,
            "hasModel": project.reading.model is not None,
            "images": list(project.images),
            "skipped": project.skipped,
            "output": str(project.output.absolute()),
            "colours": answers.colours(MOST_CLASSES),
            "outputs": {mode: self._outputs(mode) for mode in MODES},
        }

    def _outputs(self, mode: str) -> list[dict[str, Any]]:
        settings = Settings(**self.project.options_for(mode, {}, deep=False, objects=None))
        offered = (output for output in OUTPUTS.values() if not output.obstacle(settings))
        return [{"name": own.name, "help": own.help, "isDefault": own.is_default} for own in offered]

    def settings(self, call: Call) -> dict[str, Any]:
        return self.project.settings

    def save_settings(self, call: Call) -> dict[str, Any]:
        self.project.change_settings(call.body)
        return self.project.settings

    def save_backdrop(self, call: Call) -> None:
        with replacing(self.project.store.folder / BACKDROP) as partial:
            partial.write_bytes(base64.b64decode(call.body["data"]))

    def marked(self, call: Call) -> list[str]:
        marked = self.project.store.marked(self.project.kind_of(call.mode))
        return [shown for shown, image in self.project.images.items() if image.name in marked]

    def image(self, call: Call) -> dict[str, Any]:
        project, image = self.project, self._picture(call).image
        path, folder = project.store.path_of(call.image.name), project.output / call.image.prefix
        run = JobRun(Job(path, folder, call.image.stem, project.reading, Selection(())), keeps_edits=True)
        return {
            "height": image.shape[0],
            "width": image.shape[1],
            "step": step_for(image.shape, _PHOTO_SIDE),
            "bands": band_names(image),
            "notes": image.notes,
            "warning": run.edited_mask and MARKS_NOT_USED,
            "marks": {
                mode: vars(project.store.sheet(call.image.name, project.kind_of(mode))) for mode in MODES
            },
        }

    def photo(self, call: Call) -> bytes:
        picture = self._picture(call)
        view = picture.view({key: value for key, value in call.query.items() if key != "image"})
        return jpeg(screen_photo(picture.image.crop(*view.window), picture.levels, view.step), is_fine=True)

    def save_marks(self, call: Call) -> list[dict[str, Any]] | None:
        """Returns the marks if another tab or editor has had a part in them."""
        store, name, body = self.project.store, call.image.name, call.body
        kind, deep = self.project.kind_of(call.mode), self.project.settings["deep"][call.mode]
        if "before" not in body:  # a page of 0.2.0 left them unsaved in the browser, and counts revisions
            saved = store.sheet(name, kind)
            body = body | {"before": saved.marks if saved.revision == body["base"] else []}
        marks = store.save(name, kind, body["before"], body["marks"], deep)
        return None if marks == body["marks"] else marks

    def _question(self, call: Call, picture: Picture) -> Question | str:
        """About the marks in the request, or else the saved ones. A text says which marks are lacking."""
        project, body, name = self.project, call.body, call.image.name
        store, kind = project.store, project.kind_of(call.mode)
        is_exact = bool(body.get("exact", "marks" not in body))
        sheet = Sheet(body["marks"]) if "marks" in body else store.sheet(name, kind)
        marked = store.marked(kind, {name: sheet}) if kind == "classes" else {name: sheet.parsed(kind)}
        if (marks := marked[name]).problem:
            raise AcsfcmError(marks.problem)
        settings = Settings(**project.options_for(call.mode, marked, body.get("deep")))
        if kind == "classes":
            examples = self._teaching.examples({store.path_of(own): marked[own] for own in marked}, settings)
            if (count := len({own for example in examples.values() for own in example.levels})) < 2:
                if "marks" in body:  # not for a card in the strip
                    self._teaching.prepare(store.path_of(name), marks, settings)
                return _PROMPTS[count]
            model = self._teaching.model(examples, store.class_names, settings, is_exact)
            path = store.path_of(name)
            settings = settings.applying(model or self._teaching.rough_model(examples, path, marks, settings))
        view = picture.view(body.get("view") or {"step": step_for(picture.image.shape, _ANSWER_SIDE)})
        return Question(
            marks, marks.applied(settings, picture.analysis), view, is_exact, bool(body.get("unsure"))
        )

    def answer(self, call: Call) -> dict[str, Any]:
        picture = self._picture(call)
        question = self._question(call, picture)
        if isinstance(question, str):
            return {"prompt": question, "planes": {}}
        return answers.answer(picture, question)

    def card(self, call: Call) -> dict[str, Any]:
        picture = self._picture(call, keep=False)
        question = self._question(call, picture)
        return answers.card(picture, None if isinstance(question, str) else question)

    def cutout(self, call: Call) -> str:
        picture, finish = self._picture(call), Finish.checked(**self.project.finishing(call.mode))
        question = self._question(call._replace(body={}), picture)
        assert isinstance(question, Question)
        return answers.cutout(picture, question, finish)

    def commands(self, call: Call) -> list[str]:
        """As it is typed into this system's shell."""
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return [join(["acsfcm", *self.project.command(call.mode, **call.body)])]

    def start_export(self, call: Call) -> dict[str, Any]:
        if self._export and self._export.is_running:
            raise AcsfcmError("Another export is still running.")
        project = self.project
        project.change_settings({})
        only = call.image.name if project.is_folder and not call.body.get("all") else None
        save = (project.settings["exports"].get(call.mode, {}) | call.body).get("save")
        usual = [name for name, output in OUTPUTS.items() if output.is_default]
        self._exported = [*(save or usual), "objects"], only
        self._export = Export(project.command(call.mode, **call.body) + ([f"--only={only}"] if only else []))
        return self._export.to_json()

    def export(self, call: Call) -> dict[str, Any]:
        state = self._export.to_json() if self._export else {"isRunning": False}
        return state if state["isRunning"] else state | {"hasFiles": any(self.exported())}

    def stop_export(self, call: Call | None = None) -> None:
        if self._export:
            self._export.stop()

    def exported(self) -> Iterator[Path]:
        return exported_files(self.project, *self._exported)
