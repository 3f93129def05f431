"""Run a frozen model on the views of documents, and choose the entities."""
