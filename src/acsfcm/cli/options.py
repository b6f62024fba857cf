"""The segmentation options as command-line flags, made from their one definition in `settings`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from acsfcm.cli.common import json_option, output_option, overwrite_option
from acsfcm.option import Option
from acsfcm.settings import DEFAULT_OUTPUTS, OPTIONS, OUTPUTS, Settings, checked_outputs


class _Value(click.ParamType):
    """Turns text into a number where it is one. `Settings` does the checking."""

    name = "value"

    def __init__(self, option: Option) -> None:
        self._option = option

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self._option.type is str or self._option.parse:
            return value
        with suppress(ValueError):
            if self._option.type:
                return self._option.type(value)
        return value.lower()


def _flag(name: str, option: Option) -> Any:
    spellings = [option.short] if option.short else []
    if len(name) > 1:
        spellings.append(option.long or "--" + name.replace("_", "-"))
    if option.type is bool:
        switch = "--deep/--no-deep" if name == "deep" else spellings[0]
        return click.option(switch, name, is_flag=True, default=None, help=option.help)
    metavar = option.metavar or {int: "N", float: "X"}.get(option.type)
    return click.option(
        *spellings,
        name,
        type=_Value(option),
        multiple=option.is_repeatable,
        metavar="|".join(filter(None, [metavar, *option.words])),
        help=f"{option.help} Repeatable." if option.is_repeatable else option.help,
    )


class GroupedCommand(click.Command):
    """Lists its options under the questions that they answer."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {option.group: [] for option in OPTIONS.values()}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                option = OPTIONS.get(parameter.name or "")
                groups.setdefault(option.group if option else "Running and saving", []).append(record)
        for title, records in groups.items():
            formatter.write_paragraph()
            formatter.write(f"{title}\n")
            with formatter.indentation():
                formatter.write_dl(records)


_save_option = click.option(
    "--save",
    default=",".join(DEFAULT_OUTPUTS),
    show_default=True,
    metavar="LIST",
    help=f"Outputs to write, from: {', '.join(OUTPUTS)}.",
)


def segmentation_options(command: Callable[..., None]) -> Callable[..., None]:
    flags = [_flag(name, option) for name, option in OPTIONS.items()]
    for decorate in reversed([output_option(), *flags, _save_option, overwrite_option, json_option]):
        command = decorate(command)
    return command


def parse_options(options: dict[str, Any], save: str) -> tuple[Settings, tuple[str, ...]]:
    settings, outputs = Settings(**options), checked_outputs(save)
    return settings.for_classes("--save model") if "model" in outputs else settings, outputs
