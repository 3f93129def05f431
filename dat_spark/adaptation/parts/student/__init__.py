"""Under a budget, a small network answers the sentences of which it is sure."""
