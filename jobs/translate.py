"""spark-submit jobs/translate.py, with the flags of `dat-spark translate`."""

import sys

from dat_spark.cli.main import main

main(["translate", *sys.argv[1:]])
