"""Run a suite of benchmarks, and print their tables in Markdown.

With --tiny, those that start Spark or download a model run only if you name them.
The exit status is 1 if a speed target is missed, or if a benchmark that you named can't run.
"""

import argparse
import sys
from collections.abc import Sequence

from benchmarks import accuracy, speed
from benchmarks.benchmark import Benchmark, Setup, Target
from benchmarks.running import add_setup_flags, setup_from

SUITES = {"accuracy": accuracy.BENCHMARKS, "speed": speed.BENCHMARKS}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_intermixed_args(arguments)
    suite = {benchmark.name: benchmark for benchmark in SUITES[given.suite]}
    if given.list:
        for name, benchmark in suite.items():
            print(f"{name:20} {benchmark.summary}")
        return 0
    if unknown := [name for name in given.names if name not in suite]:
        parser.error(f"there is no {given.suite} benchmark {unknown[0]!r}; --list shows them")
    if given.cache and given.suite == "speed":
        parser.error("--cache would take the frozen model's work out of the times")

    default = [each for each in suite.values() if not (given.tiny and each.is_slow)]
    has_failed = False
    with setup_from(parser, given) as setup:
        for benchmark in [suite[name] for name in given.names] or default:
            print(f"\n## {benchmark.name}\n\n{benchmark.summary}", flush=True)
            if missing := benchmark.missing_modules:
                print(f"\nNot run: install {' and '.join(missing)} first.")
                has_failed |= bool(given.names)
            else:
                has_failed |= not _meets_its_targets(benchmark, setup)
    return int(has_failed)


def _meets_its_targets(benchmark: Benchmark, setup: Setup) -> bool:
    """Runs it. A time on tiny input means nothing, so there no target is judged."""
    is_met = True
    for result in benchmark.run(setup):
        if not isinstance(result, Target):
            result.show()
        elif not setup.is_tiny:
            result.show()
            is_met &= result.is_met
    return is_met


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("names", nargs="*", metavar="NAME", help="By default the whole suite.")
    parser.add_argument("--list", action="store_true", help="Show the suite's benchmarks.")
    add_setup_flags(parser)
    return parser


if __name__ == "__main__":
    sys.exit(main())
