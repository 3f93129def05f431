"""Scripts that fit the weights in `dat_spark/adaptation/weights/`, and take methods apart.

    python -m fitting.plausibility --cache .cache/answers     shows new weights beside the shipped
    python -m fitting.plausibility --write                    and replaces the shipped ones

They use the corpora of `benchmarks/`. Unlike the benchmarks they reach inside the package, so they
change with it. After `--write`, run the accuracy suite and bring docs/results.md up to date. Saved
models are not affected, as each holds its own copy of the weights.
"""
