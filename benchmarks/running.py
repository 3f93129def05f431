"""The flags that choose the size and the cache, which the scripts of `fitting/` have too."""

import os
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.benchmark import Setup
from benchmarks.tiny import tiny_setup


def add_setup_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tiny",
        action="store_true",
        help="Use small made-up corpora and cheap taggers, only to check that it all runs.",
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="Use the real corpora, but one seed and a tenth of the random draws.",
    )
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="FOLDER",
        help="Keep the frozen models' answers here, so that the next run need not ask again.",
    )


@contextmanager
def setup_from(parser: ArgumentParser, given: Namespace) -> Iterator[Setup]:
    corpora = Path(os.environ.get("DAT_SHARED", "../shared"), "corpora").resolve()
    if not given.tiny and not corpora.is_dir():
        parser.error(f"{corpora} is missing; set DAT_SHARED to the folder above it, or add --tiny")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        # The corpora are tokenised in several styles, and each is used as it is.
        stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
        if given.cache:
            from benchmarks.answer_cache import cached_answers

            stack.enter_context(cached_answers(given.cache))
        yield tiny_setup(scratch) if given.tiny else Setup(corpora, scratch, is_quick=given.quick)
