"""spark-submit jobs/tag.py, with the flags of `dat-spark tag`."""

import sys

from dat_spark.cli.main import main

main(["tag", *sys.argv[1:]])
