"""The editor without a browser: its session, asked as the page asks it."""

import base64
import csv
import json
import shlex
import zlib

import numpy as np
from click.testing import CliRunner

from acsfcm.cli import cli
from acsfcm.editor.project import Project
from acsfcm.editor.session import Call, Session


def run(*arguments, status=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def stroke(label, *points, do="stroke", radius=4):
    return {"do": do, "label": label, "points": list(map(list, points)), "radius": radius}


def name(point, text):
    return {"do": "name", "point": list(point), "name": text}


class Tab:
    def __init__(self, source, output, **options):
        self.session = Session(Project(source, output, {"deep": False} | options))
        self.project = self.session.project

    def ask(self, method, mode="subject", image=None, **body):
        found = self.project.images[image] if image else next(iter(self.project.images.values()))
        answer = getattr(self.session, method)(Call(found, mode, {}, json.loads(json.dumps(body))))
        return json.loads(json.dumps(answer))

    def marks(self, mode, image=None):
        return self.ask("image", mode, image)["marks"][mode]["marks"]

    def mark(self, mode, marks, image=None):
        return self.ask("save_marks", mode, image, before=self.marks(mode, image), marks=marks)

    def choose(self, mode, **choices):
        self.session.save_settings(Call(None, mode, {}, {"exports": {mode: choices}}))

    def screen(self, mode, image=None):
        """What the page comes to show, as arrays beside the facts. A quick answer comes first, as there."""
        marks = self.marks(mode, image)
        self.ask("answer", mode, image, marks=marks)
        answer = self.ask("answer", mode, image, marks=marks, exact=True)
        for key, plane in answer.pop("planes").items():
            data, shape = zlib.decompress(base64.b64decode(plane["data"])), (plane["height"], plane["width"])
            answer[f"{key} plane"] = np.frombuffer(data, f"<u{len(data) // np.prod(shape)}").reshape(shape)
        return answer

    def export(self, mode, *more, status=0, **choices):
        """Run the export's command, but in this process, which is quicker."""
        self.project.change_settings({})
        [line] = self.ask("commands", mode, **choices)
        return run(*shlex.split(line)[1:], *more, *["--jobs", 1] * self.project.is_folder, status=status)
