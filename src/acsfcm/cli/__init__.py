"""The command line: one file a command. Each parses, calls the library and prints.

Command files import the library inside the command's function, so that `--help` is instant.
"""

import gc
import os
from importlib import import_module
from typing import Any

import click

from acsfcm import __version__, compiling
from acsfcm.errors import AcsfcmError, UsageError

_COMMANDS = ("segment", "batch", "edit", "evaluate", "validate")
_EXAMPLES = """\b
Examples:
  acsfcm segment photo.jpg             cut a photo into its parts
  acsfcm segment photo.jpg -k 5        group its pixels into 5 classes
  acsfcm segment photo.jpg --subject   cut out its subject
  acsfcm edit photo.jpg                do these by hand, in the browser
  acsfcm batch photos -k 3 --shared    the same classes in a whole folder
  acsfcm evaluate outputs truth        score masks against ground truth
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"acsfcm.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with compiling.all_at_once():
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from error
        except AcsfcmError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="acsfcm")
def cli() -> None:
    """Fast fuzzy image segmentation: adaptive cuckoo search, then fuzzy c-means."""


def main() -> None:
    # Our own threads use the cores; BLAS's would only spin beside them after each small call.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # start-up makes many objects and no garbage
    try:
        cli(prog_name="acsfcm")
    finally:
        gc.freeze()  # spares the interpreter a last sweep over Numba's objects
