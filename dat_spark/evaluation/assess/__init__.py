"""How a frozen model fares on a corpus, with no labels or with a few."""
