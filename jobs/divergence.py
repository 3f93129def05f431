"""spark-submit jobs/divergence.py, with the flags of `dat-spark divergence`."""

import sys

from dat_spark.cli.main import main

main(["divergence", *sys.argv[1:]])
