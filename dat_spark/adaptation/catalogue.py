"""Every part, in the order in which a model runs them, under the name by which it is stored.

To add one:

1. Write a `Rewriter` or a `Scorer` in `parts/`, with a `name`, as `part.py` describes.
2. If it learns, give its module a function `fit(chain, lessons)` that returns the chain with it.
3. List it here. Unless a method in `settings.py` names it, every model then has its `fit` called.

It is then saved, loaded, streamed and served, and tests/test_crossing.py runs it with every other
part through every entry. tests/adaptation/toys.py has two whole examples.
"""

_IN = "dat_spark.adaptation.parts"

# The class of each part, and the function that fits it. Neither is imported until it is needed.
PARTS: dict[str, tuple[str | None, str | None]] = {
    "repair": (f"{_IN}.repair.part:Repair", f"{_IN}.repair.learning:fit"),
    "stand-ins": (f"{_IN}.stand_ins.part:StandIns", f"{_IN}.stand_ins.learning:fit"),
    "paper": (f"{_IN}.paper.part:PaperTable", f"{_IN}.paper.learning:fit"),
    "paper online": (f"{_IN}.paper.part:PaperOnline", None),
    "units": (f"{_IN}.repair.units:Units", None),
    "span tagger": (f"{_IN}.stand_ins.stacking:Stacker", None),
    # Several frozen models each get a model of the parts so far, with a pool of its own.
    "mix": (None, "dat_spark.adaptation.mixing:fit"),
    "pool": (f"{_IN}.pool.part:Pool", f"{_IN}.pool.learning:fit"),
    "labelled": (f"{_IN}.labelled.part:Reranker", f"{_IN}.labelled.learning:fit"),
    "student": (f"{_IN}.student.part:Student", f"{_IN}.student.learning:fit"),
    "patterns": (f"{_IN}.patterns:Patterns", None),
    "review": (f"{_IN}.review.part:Review", None),
    "control": (f"{_IN}.control:Control", None),
    "hiding": (f"{_IN}.patterns:Hiding", None),
}
