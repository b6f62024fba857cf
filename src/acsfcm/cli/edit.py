"""`acsfcm edit`."""

import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from acsfcm.cli.options import flag_for, output_option, warn
from acsfcm.core.settings import OPTIONS, READING_OPTIONS, Settings
from acsfcm.core.text import printable

_EXAMPLES = """\b
Examples:
  acsfcm edit photo.jpg            click on the subject, and cut it out
  acsfcm edit field -o results     paint classes, and apply them to a folder
  acsfcm edit slides -k 3          correct the masks that batch -k 3 gives
"""
_CLASS_OPTIONS = [
    name
    for name, option in OPTIONS.items()
    if option.only == "classes" and name not in ("examples", "unmarked", "class_field")
]


def _image_options(command: Callable[..., None]) -> Callable[..., None]:
    for name in reversed([*_CLASS_OPTIONS, "deep", "deep_model", *READING_OPTIONS, "threads"]):
        command = flag_for(name)(command)
    return command


@click.command(epilog=_EXAMPLES, short_help="Click, paint and correct in the browser.")
@click.argument("source", type=click.Path(path_type=Path, readable=False), metavar="IMAGE|FOLDER")
@output_option(help="Folder for the marks and the exports.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Listen on this port.")
@click.option("--no-browser", is_flag=True, help="Print the address without opening it.")
@_image_options
def edit(source: Path, output: Path, port: int | None, no_browser: bool, **options: Any) -> None:
    """Open a local page on which to cut out a subject, teach classes, or merge and name regions.

    Marks are saved as they are made, and the same command takes them up again. With -k or --model,
    the classes are those of that option, and are corrected rather than taught.
    """
    Settings(**options)  # a wrong option fails here, not on the page
    from acsfcm.editor.project import Project
    from acsfcm.editor.server import serve
    from acsfcm.editor.session import Session

    project = Project(source, output, options)

    def announce(address: str) -> None:
        click.echo(address)
        warn(printable(f"Marks are saved in {project.store.folder}. Press Ctrl-C to stop."))
        if not no_browser:  # a browser in the terminal would not return until it is closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    with suppress(KeyboardInterrupt):
        serve(Session(project), port, announce)
