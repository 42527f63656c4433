"""An argparse parser made from the commands and the fields of their options."""

import argparse
import inspect
import re
from dataclasses import Field, fields
from typing import Any, NoReturn

import gpuscan
from gpuscan.cli.command import Command, PathFlag
from gpuscan.cli.commands import COMMANDS
from gpuscan.options.inputs import flag_of

EXIT_USAGE = 2
_CONVERTERS = {"int": int, "float": float, "str": str}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # Only given flags become keywords, so defaults live in the options alone. Abbreviations would
        # break scripts whenever a flag is added.
        super().__init__(**settings, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        # A flag that takes several words takes those that follow it, too.
        if self.usage and message.startswith(
            "the following arguments are required: " + self.usage.split()[1]
        ):
            message += " (put them before the flags)"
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
        if self.const is not None:
            value = self.const(*value) if self.nargs else self.const(value)
        setattr(namespace, self.dest, value)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpuscan", description=gpuscan.__doc__)
    parser.add_argument("--version", action="version", version=f"gpuscan {gpuscan.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, title="commands")
    for command in COMMANDS:
        _add_flags(subparsers.add_parser(command.name, help=command.help, description=command.help), command)
    return parser


def _add_flags(parser: argparse.ArgumentParser, command: Command) -> None:
    # Flags for the same parameter are alternatives.
    for parameter in dict.fromkeys(path.parameter for path in command.paths):
        paths = [path for path in command.paths if path.parameter == parameter]
        if len(paths) == 1:
            _add_path(parser, paths[0], required=paths[0].required)
            continue
        alternatives = parser.add_mutually_exclusive_group(required=paths[0].required)
        for path in paths:
            _add_path(alternatives, path, required=False)
    if command.positionals:
        words = " ".join(word.metavar + (" ..." if word.nargs else "") for word in command.positionals)
        parser.usage = f"%(prog)s {words} [options]"
    for word in command.positionals:
        parser.add_argument(word.parameter, metavar=word.metavar, help=word.help, nargs=word.nargs)
    for title, options in command.groups.items():
        section = parser.add_argument_group(title)
        for option in fields(options):
            if "help" in option.metadata:  # The others are for Python alone.
                section.add_argument(flag_of(option.name), **_argument_settings(option))


def _add_path(parser: argparse._ActionsContainer, path: PathFlag, *, required: bool) -> None:
    parser.add_argument(
        path.flag,
        dest=path.parameter,
        action=_StoreOnce,
        nargs="+" if path.several else None,
        const=path.wrap,
        metavar=path.metavar,
        help=path.help,
        required=required,
    )


def _argument_settings(option: Field[Any]) -> dict[str, Any]:
    # Read as text: evaluating an annotation could need NumPy. Its first type is the command line's.
    annotation = option.type if isinstance(option.type, str) else inspect.formatannotation(option.type)
    kind = re.findall(r"\w+", annotation)[1 if "nargs" in option.metadata else 0]  # int of tuple[int, int]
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
        "nargs": option.metadata.get("nargs"),
        "help": text if option.default is None else f"{text} (default: {option.default})",
    }
