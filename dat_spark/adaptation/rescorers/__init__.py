"""What a model adds to the frozen model's scores."""
