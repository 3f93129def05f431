"""spark-submit jobs/stream.py, with the flags of `dat-spark stream`."""

import sys

from dat_spark.cli.main import main

main(["stream", *sys.argv[1:]])
