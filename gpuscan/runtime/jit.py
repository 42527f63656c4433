"""Numba compilation with the package's defaults and a cache that cannot go stale.

Numba's own cache watches only the file that defines a function, although the code and constants of other
files are compiled into it, and its index can point at another variant's code. This one also watches the
`_SHARED_FOLDERS`. Compiled code may draw on no other file but its own.
"""

import contextlib
import functools
import pickle
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import llvmlite
import numba
import numba.cpython.hashing
import numba.extending
import numpy as np
from numba import types
from numba.core import caching, event
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps
from xxhash import xxh3_128

from gpuscan.runtime.cache import find_cached, store_cached
from gpuscan.runtime.log import log

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_SHARED_FOLDERS = ("runtime", "stats", "backends")


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(**options: Any) -> Callable[[Function], Function]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`numba.njit` with `nogil`, a cache and NumPy's error model; use it bare or with njit's keywords."""
    if function is None:
        return functools.partial(jit, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    if constants := [cell.cell_contents for cell in function.__closure__ or ()]:
        assert all(isinstance(each, int | float | str) for each in constants), (
            "only constants have a lasting name"
        )
        # The variants of a closure need symbols of their own, as well as entries in the cache.
        function.__qualname__ += f"_{xxh3_128(repr(constants).encode()).hexdigest()}"
    dispatcher = cast(Any, numba).njit(**options)(function)
    with contextlib.suppress(OSError):  # no source file: compile in every run
        dispatcher._cache = _Cache(function, options)
    _NOTICE.dispatchers.add(dispatcher)
    return dispatcher


lean_jit = jit(_nrt=False, no_cfunc_wrapper=True)
"""For code that allocates nothing. Counting references is slow, above all to arrays that threads share."""
inner_jit = jit(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
"""The same for code that only compiled code calls, which compiles sooner."""


# Numba's stubs mistake the typing context for one of the caller's arguments.
intrinsic: Callable[[Callable[..., Any]], Callable[..., int]] = cast(Any, numba.extending.intrinsic)


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits in an integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@functools.cache
def _environment() -> str:
    files = sorted(file for folder in _SHARED_FOLDERS for file in (_PACKAGE / folder).rglob("*.py"))
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return xxh3_128(repr((versions, *map(_file_hash, files))).encode()).hexdigest()


@functools.cache
def _file_hash(path: Path) -> str:
    return xxh3_128(path.read_bytes()).hexdigest()


class _Cache(caching.NullCache):
    """One function's compiled code. An entry that cannot be read or written is compiled again."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        code = function.__code__
        settings = sorted(
            (name, sorted(each) if isinstance(each, set) else each) for name, each in options.items()
        )
        place = function.__module__, function.__qualname__, code.co_firstlineno
        self._key = repr((_environment(), _file_hash(Path(code.co_filename)), place, settings))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own cache prepares the whole compiler here, which takes 0.2 s. Compiled code needs only the
        # runtime, and the symbols that importing `hashing` defines.
        rtsys.initialize(target_context)
        found = find_cached("numba", self._key_of(sig, target_context.codegen()))
        return found and CompileResult._rebuild(target_context, *pickle.loads(found[1]))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # those are addresses in this process
            with contextlib.suppress(OSError):
                store_cached("numba", self._key_of(sig, cres.codegen), dumps(cres._reduce()))

    def _key_of(self, signature: Any, codegen: Any) -> str:
        return f"{self._key} {signature} {codegen.magic_tuple()}"


class _CompilationNotice(event.Listener):
    """Explains the pause of a first run. Numba sends no event when it loads from the cache."""

    def __init__(self) -> None:
        self.dispatchers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"] in self.dispatchers:
            self.given = True
            log.info("Compiling for this processor (first run only)")

    def on_end(self, ended: Any) -> None:
        """Numba requires this half of a listener too."""


_NOTICE = _CompilationNotice()
event.register("numba:compile", _NOTICE)
