"""Try a request to a store again, with back-off, when its fault may pass."""

import errno
import os
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from dat_spark.errors import SetupError, StorageError

Result = TypeVar("Result")

ATTEMPTS_VARIABLE = "DAT_SPARK_STORAGE_ATTEMPTS"

_ATTEMPTS, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 8, 0.5, 30
# The store did answer, so asking again would not help.
_ANSWERS = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
_LASTING_CODES = (errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT, errno.EROFS)
# The drivers share no base classes, and importing them all here would make each one required.
_LASTING_NAMES = re.compile(r"Credential|Authentication|Validation|Permission|^(Value|Type)Error")


def retried(request: Callable[[], Result], uri: str) -> Result:
    """The result of `request`. A missing file raises at once, as it would on a local disk.

    Any other fault ends in a `StorageError`, which no reader mistakes for bad data.
    """
    attempt, attempts = 1, _attempts()
    while True:
        try:
            return request()
        except _ANSWERS:
            raise
        except Exception as error:
            if attempt == attempts or _is_lasting(error):
                tries = f" (tried {attempt} times)" if attempt > 1 else ""
                raise StorageError(f"{uri}: {error}{tries}") from error
        # The jitter keeps the tasks of a job from all coming back at the same moment.
        longest = min(_FIRST_WAIT_SECONDS * 2 ** (attempt - 1), _LONGEST_WAIT_SECONDS)
        time.sleep(random.SystemRandom().uniform(longest / 2, longest))
        attempt += 1


def _attempts() -> int:
    given = os.environ.get(ATTEMPTS_VARIABLE) or _ATTEMPTS
    try:
        return max(int(given), 1)
    except ValueError:
        raise SetupError(f"{ATTEMPTS_VARIABLE} must be a whole number, not {given!r}") from None


def _is_lasting(error: Exception) -> bool:
    code = getattr(error, "errno", None)
    return code in _LASTING_CODES or bool(_LASTING_NAMES.search(type(error).__name__))
