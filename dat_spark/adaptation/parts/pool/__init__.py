"""Add up the frozen model's answers for each name over the target, and weigh each use by them."""
