"""Numba compilation with the package's defaults and a cache that cannot go stale.

Numba's own cache watches only the file that defines a function, although the code and constants of
other files are compiled into it, and it raises when it finds no writable folder. This one lives in
`cache_dir`, and also watches the `_SHARED_FOLDERS`. Compiled code may draw on no other file but its own.
"""

import contextlib
import functools
import logging
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import numba.extending
from numba import types
from numba.core import caching, event
from xxhash import xxh3_128

from gpuscan.runtime.cache import cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_SHARED_FOLDERS = ("runtime", "stats", "backends")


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
def _shared_hash() -> str:
    files = sorted(file for folder in _SHARED_FOLDERS for file in (_PACKAGE / folder).rglob("*.py"))
    return xxh3_128(b"\0".join(file.read_bytes() for file in files)).hexdigest()


class _Locator(caching.InTreeCacheLocator):
    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)  # type: ignore[no-untyped-call]
        self._stamp = _shared_hash() + xxh3_128(Path(py_file).read_bytes()).hexdigest()
        installation = xxh3_128(bytes(Path(py_file).parent)).hexdigest()[:16]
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
