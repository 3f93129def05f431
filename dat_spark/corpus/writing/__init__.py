"""From rows of sentences to files."""
