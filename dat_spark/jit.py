"""The Numba decorator of every hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # An executor may have no writable cache folder.
        return cast(Function, numba.njit(nogil=True)(function))
