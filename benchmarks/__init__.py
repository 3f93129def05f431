"""The benchmarks behind docs/results.md (`accuracy`) and docs/performance.md (`speed`).

    python -m benchmarks accuracy --list
    python -m benchmarks accuracy messy raw --cache .cache/answers
    python -m benchmarks speed --tiny

A benchmark is a function that takes a `Setup` and yields tables. It uses the package as a user
would, so the same benchmark can measure two releases. To add one, write the function and list it
in the `BENCHMARKS` of its suite. The tests then run it on the made-up corpora of `tiny.py`.

Scripts that need the package's internals, such as those that fit its weights, are in `fitting/`.
"""
