"""spark-submit jobs/learn.py, with the flags of `dat-spark learn`."""

import sys

from dat_spark.cli.main import main

main(["learn", *sys.argv[1:]])
