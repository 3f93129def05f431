"""Try a failed call again. Any client will do, since its error is read by the usual attributes."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from threading import Event
from typing import Any, TypeVar

from dat_spark.errors import DatSparkError, InterruptError
from dat_spark.frozen.protocol import WrongAnswerError

Result = TypeVar("Result")

FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 30.0
# Of the statuses from 400 to 499, only these may pass: a timeout, a conflict, and too much haste.
_PASSING_STATUSES, _TOO_MANY_REQUESTS = (408, 409, 425, 429), 429
# Faults of the function itself, which waiting does not mend.
_LASTING = (WrongAnswerError, NameError, ImportError, AttributeError, TypeError, SystemExit)


class CallError(Exception):
    """A call has failed with `error`, which urllib, requests, httpx or a vendor's client raised."""

    def __init__(self, error: BaseException) -> None:
        self.error, errors = error, [error, error.__cause__]
        holders = [*errors, *(getattr(each, "response", None) for each in errors)]
        codes = (getattr(h, n, None) for h in holders for n in ("status_code", "status", "code"))
        self.status = next((code for code in codes if isinstance(code, int)), 0)
        self.retry_after = max(map(_retry_after, holders))

    @property
    def cause(self) -> str:
        """Without the error's own message, which may quote the text."""
        return f"{type(self.error).__name__} {self.status or ''}".strip()

    @property
    def is_lasting(self) -> bool:
        is_refusal = 400 <= self.status < 500 and self.status not in _PASSING_STATUSES
        return is_refusal or isinstance(self.error, _LASTING)

    @property
    def is_throttling(self) -> bool:
        """Whether the server is only busy, so that the error says nothing about the text."""
        return self.status == _TOO_MANY_REQUESTS or self.retry_after > 0


def retried(call: Callable[[], Result], attempts: int, stop: Event) -> Result:
    """The call's result, or a `CallError` with its last error. Setting `stop` ends the attempts."""
    longest = FIRST_WAIT_SECONDS
    while not stop.is_set():
        try:
            return call()
        except DatSparkError:
            raise
        except (Exception, SystemExit) as error:
            failed, attempts = CallError(error), attempts - 1
        if failed.is_lasting or not attempts:
            stop.wait(failed.retry_after)  # The caller may send the same texts again.
            raise failed
        # The jitter keeps the calls of a job from all coming back at the same moment.
        stop.wait(max(random.SystemRandom().uniform(longest / 2, longest), failed.retry_after))
        longest = min(2 * longest, _LONGEST_WAIT_SECONDS)
    raise InterruptError("another call has ended the job")


def _retry_after(holder: Any) -> float:
    """In seconds. The header is a number of them, or a date."""
    headers = getattr(holder, "headers", None) or {}
    stated = headers.get("Retry-After") or headers.get("retry-after")
    if stated := stated or getattr(holder, "retry_after", None):
        with suppress(TypeError, ValueError):
            return float(stated)
        with suppress(ValueError):
            return parsedate_to_datetime(str(stated)).timestamp() - time.time()
    return 0.0
