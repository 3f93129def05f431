"""spark-submit jobs/mixture.py, with the subcommand and flags of `dat-spark mixture`."""

import sys

from dat_spark.cli.main import main

main(["mixture", *sys.argv[1:]])
