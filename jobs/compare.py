"""spark-submit jobs/compare.py, with the flags of `dat-spark compare`."""

import sys

from dat_spark.cli.main import main

main(["compare", *sys.argv[1:]])
