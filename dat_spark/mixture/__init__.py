"""Mixable models, accuracy regression and the choice of a source mixture."""
