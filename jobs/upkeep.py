"""spark-submit jobs/upkeep.py, with the flags of `dat-spark upkeep`."""

import sys

from dat_spark.cli.main import main

main(["upkeep", *sys.argv[1:]])
