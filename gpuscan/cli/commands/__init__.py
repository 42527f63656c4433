"""One module for each command, holding its `COMMAND`."""

from importlib import import_module
from pkgutil import iter_modules

COMMANDS = tuple(import_module(f"{__name__}.{module.name}").COMMAND for module in iter_modules(__path__))
