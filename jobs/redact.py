"""spark-submit jobs/redact.py, with the flags of `dat-spark redact`."""

import sys

from dat_spark.cli.main import main

main(["redact", *sys.argv[1:]])
