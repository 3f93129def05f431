"""Learn a model of a target's text, and run a frozen model with its help."""
