"""Numba compilation with the package's defaults and a cache that cannot go stale.

Numba's own cache watches only the file that defines a function, although the code and constants of
other files are compiled into it, and it raises when it finds no writable folder. This one also watches
every file of the package that the function's file imports, directly or not, and lives in `cache_dir`.
"""

import ast
import contextlib
import functools
import hashlib
import logging
import re
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import numba.extending
from numba import types
from numba.core import caching, event

from gpuscan.runtime.cache import cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^ *((?:from [\w.]+ import |import (?=gpuscan))(?:\([^)]*\)|.*))", re.MULTILINE)


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(**options: Any) -> Callable[[Function], Function]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`numba.njit` with `nogil`, `cache` and NumPy's error model; use it bare or with njit's keywords."""
    if function is None:
        return functools.partial(jit, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    cached = options.pop("cache", True)
    dispatcher = cast(Any, numba).njit(**options)(function)
    if cached:
        with contextlib.suppress(OSError):  # no source file or nowhere to write: compile in every run
            dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    _NOTICE.dispatchers.add(dispatcher)
    return dispatcher


lean_jit = jit(_nrt=False, no_cfunc_wrapper=True)
"""For code that allocates nothing. Counting references is slow, above all to arrays that threads share."""


# Numba's stubs mistake the typing context for one of the caller's arguments.
intrinsic: Callable[[Callable[..., Any]], Callable[..., int]] = cast(Any, numba.extending.intrinsic)


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits in an integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@functools.cache
def _source_hash(source: Path) -> str:
    """Hash a file together with all that it imports from the package."""
    files, unread = {source}, [source]
    while unread:
        found = _imported_files(unread.pop()) - files
        files |= found
        unread.extend(found)
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()


@functools.cache
def _imported_files(source: Path) -> frozenset[Path]:
    modules = [module for module in _imported_modules(source) if module.is_relative_to(_PACKAGE)]
    files = [file for module in modules for file in (module.with_suffix(".py"), module / "__init__.py")]
    return frozenset(file for file in files if file.is_file())


def _imported_modules(source: Path) -> Iterator[Path]:
    """Yield, without a suffix, the path of everything that an import statement may mean as a module."""
    # Parsing whole files would add a fifth of a second to every run.
    for node in ast.parse(b"\n".join(_IMPORT.findall(source.read_bytes()))).body:
        if isinstance(node, ast.Import):
            yield from (_PACKAGE.parent.joinpath(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            root = source.parents[node.level - 1] if node.level else _PACKAGE.parent
            module = root.joinpath(*(node.module or "").split("."))
            yield module
            yield from (module / alias.name for alias in node.names)


class _Locator(caching.InTreeCacheLocator):
    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)  # type: ignore[no-untyped-call]
        self._stamp = _source_hash(Path(py_file))
        installation = hashlib.sha256(bytes(Path(py_file).parent)).hexdigest()[:16]
        self._cache_path = str(cache_dir(f"numba/{installation}"))

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)

    def get_source_stamp(self) -> str:
        return self._stamp


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk or quota must not end a scan
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


class _CompilationNotice(event.Listener):
    """Explains the pause of a first run. Numba sends no event when it loads from the cache."""

    def __init__(self) -> None:
        self.dispatchers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"] in self.dispatchers:
            self.given = True
            logging.getLogger("gpuscan").info("Compiling for this processor (first run only)")

    def on_end(self, ended: Any) -> None:
        """Numba requires this half of a listener too."""


_NOTICE = _CompilationNotice()
event.register("numba:compile", _NOTICE)
