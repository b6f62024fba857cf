"""The segmentation options as command-line flags, made from their one definition in `settings`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from acsfcm.cli.common import json_option, output_option, overwrite_option
from acsfcm.settings import DEFAULT_OUTPUTS, OPTIONS, OUTPUTS, Option, Settings, checked_outputs


class _Value(click.ParamType):
    """Turns text into a number where it is one. `Settings` does the checking."""

    name = "value"

    def __init__(self, option: Option) -> None:
        self._option = option

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with suppress(ValueError):
            if self._option.kind:
                return self._option.kind(value)
        return value.lower()


def _flag(name: str, option: Option) -> Any:
    spellings = dict.fromkeys(
        [*filter(None, [option.short]), "--" + name.replace("_", "-") if len(name) > 1 else f"-{name}"]
    )
    if option.kind is bool:
        return click.option(*spellings, name, is_flag=True, help=option.help)
    number = [option.metavar or ("N" if option.kind is int else "X")] if option.kind else []
    return click.option(
        *spellings, name, type=_Value(option), metavar="|".join([*number, *option.words]), help=option.help
    )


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
