"""Train the sources' models, and score their mixtures."""
