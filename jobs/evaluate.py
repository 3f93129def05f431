"""spark-submit jobs/evaluate.py, with the flags of `dat-spark evaluate`."""

import sys

from dat_spark.cli.main import main

main(["evaluate", *sys.argv[1:]])
