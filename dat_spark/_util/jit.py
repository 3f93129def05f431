"""The Numba decorators of every hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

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
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:  # An executor may have no writable cache folder.
        return cast(Function, numba.njit(nogil=True, **options)(function))
