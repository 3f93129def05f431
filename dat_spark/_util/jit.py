"""The Numba decorators of every hot loop."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from dat_spark import __version__

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    return _compiled(function)


def jit_leaf(function: Function) -> Function:
    """For an inner function that makes no array: it then skips counting references to those given.

    The counting costs several times what a hash look-up does.
    """
    return _compiled(function, _nrt=False, forceinline=True)


def _compiled(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # An executor may have no writable cache folder.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Machine code on disk, which the workers of one machine can fill at the same time.

    With `cache=True`, Numba numbers a function's files and lists them in an index, without a lock.
    A worker can then load the code of another signature or release, and misread its arrays.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba stamps only the function's own file, yet its code includes the functions it calls.
        stamp = self._impl.locator.get_source_stamp(), __version__, numba.__version__
        self._cache_file = _FilesByKey(self.cache_path, self._impl.filename_base, stamp)


class _FilesByKey(IndexDataCacheFile):  # type: ignore[misc]
    """Each file is named by its key and its source's stamp, so there is no index to go wrong."""

    def save(self, key: object, code: object) -> None:
        self._save_data(self._name_of(key), code)

    def load(self, key: object) -> object | None:
        try:
            return cast(object, self._load_data(self._name_of(key)))
        except OSError:
            return None

    def _name_of(self, key: object) -> str:
        """Numba's key holds the signature, the processor and the function's bytecode."""
        digest = hashlib.sha256(repr((key, self._source_stamp)).encode())
        return cast(str, self._data_name(int.from_bytes(digest.digest()[:8])))
