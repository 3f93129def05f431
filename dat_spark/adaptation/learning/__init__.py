"""Choose a method, and learn a model by it."""
