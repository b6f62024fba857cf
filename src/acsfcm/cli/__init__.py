"""The command line: one file a command. Each parses, calls the library and prints.

Command files import the library inside the command's function, so that `--help` is instant.
"""

import gc
import os
from collections import Counter
from importlib import import_module
from typing import Any

import click

from acsfcm import __version__
from acsfcm.core import compiling
from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.settings import OPTIONS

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


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    """Click would keep the last value of an option that is given twice, and drop the first in silence."""
    try:
        _, _, given = ctx.command.make_parser(ctx).parse_args(list(args))
    except click.BadOptionUsage as error:
        option = OPTIONS.get(error.option_name.removeprefix("--"))
        ctx.fail(f"{error.message} {option.instead}" if option else error.message)
    for given_option, count in Counter(given).items():
        if isinstance(given_option, click.Option) and count > 1:
            is_switch = given_option.is_flag and not given_option.secondary_opts
            if not (given_option.multiple or is_switch):
                spellings = " / ".join(given_option.opts + given_option.secondary_opts)
                ctx.fail(f"{spellings} can be given only once.")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"acsfcm.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        ctx.meta["is_help_brief"] = "-h" in rest
        if command and not ctx.resilient_parsing:  # a shell that completes a line wants no errors
            _refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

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
    """Cut out subjects, count and measure objects, and map classes in photos and scientific images."""


def main() -> None:
    # Our own threads use the cores; BLAS's would only spin beside them after each small call.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # start-up makes many objects and no garbage
    try:
        cli(prog_name="acsfcm")
    finally:
        gc.freeze()  # spares the interpreter a last sweep over Numba's objects
