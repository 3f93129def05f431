"""What a frozen model is to the rest of the package."""

from collections.abc import Callable, Sequence

# The least that a frozen model is: sentences in, a label for each token out.
Tagger = Callable[[list[list[str]]], Sequence[Sequence[str]]]
