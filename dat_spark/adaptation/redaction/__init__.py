"""Hide names in documents: score each word, choose a threshold, and replace what passes it."""
