"""`dat-spark mixture`"""

import typer

from dat_spark.cli.mixture_fitting import fit, score, train
from dat_spark.cli.mixture_use import choose, parse, resample

mixture = typer.Typer(
    no_args_is_help=True, help="Predict accuracy on new text, and choose a mixture of sources."
)
for command in (train, score, fit, choose, parse, resample):
    mixture.command()(command)
