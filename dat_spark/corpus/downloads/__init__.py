"""Public corpora that `fetch` offers."""
