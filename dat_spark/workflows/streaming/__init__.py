"""What `stream` does with each batch: it applies the model, and then watches the result."""
