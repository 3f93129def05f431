"""Answer requests, in which a row is a sentence or a document."""
