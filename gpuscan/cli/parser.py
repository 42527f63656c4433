"""An argparse parser made from the commands and the fields of their options."""

import argparse
import inspect
from dataclasses import Field, fields
from typing import Any, NoReturn

import gpuscan
from gpuscan.cli.command import Command
from gpuscan.cli.commands import COMMANDS

EXIT_USAGE = 2
_CONVERTERS = {"int": int, "float": float, "str": str}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # Only given flags become keywords, so defaults live in the options alone. Abbreviations would
        # break scripts whenever a flag is added.
        super().__init__(**settings, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE, f"gpuscan: error: {message}. See `{self.prog} --help`.\n")


class _StoreOnce(argparse.Action):
    """Refuses a repeated flag, whose first value would otherwise be ignored."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        if self.dest in namespace:
            parser.error(f"{flag} is given twice, and only one can take effect")
        setattr(namespace, self.dest, value)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpuscan", description=gpuscan.__doc__)
    parser.add_argument("--version", action="version", version=f"gpuscan {gpuscan.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, title="commands")
    for command in COMMANDS:
        _add_flags(subparsers.add_parser(command.name, help=command.help, description=command.help), command)
    return parser


def _add_flags(parser: argparse.ArgumentParser, command: Command) -> None:
    for path in command.paths:
        parser.add_argument(
            path.flag,
            dest=path.parameter,
            action=_StoreOnce,
            metavar=path.metavar,
            help=path.help,
            required=path.required,
        )
    for title, options in command.groups.items():
        section = parser.add_argument_group(title)
        for option in fields(options):
            section.add_argument("--" + option.name.replace("_", "-"), **_argument_settings(option))


def _argument_settings(option: Field[Any]) -> dict[str, Any]:
    # Read as text: evaluating an annotation could need NumPy. Its first type is the command line's.
    annotation = option.type if isinstance(option.type, str) else inspect.formatannotation(option.type)
    kind = annotation.split("|")[0].strip()
    text = option.metadata["help"].replace("%", "%%")
    if kind == "bool":
        return {
            "action": "store_true" if option.default is False else argparse.BooleanOptionalAction,
            "help": text,
        }
    return {
        "action": _StoreOnce,
        "type": _CONVERTERS[kind],
        "choices": option.metadata.get("choices"),
        "metavar": option.metadata.get("metavar"),
        "help": text if option.default is None else f"{text} (default: {option.default})",
    }
