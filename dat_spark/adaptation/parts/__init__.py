"""The parts of a model. `catalogue.py` lists them, and `part.py` says what one is."""
