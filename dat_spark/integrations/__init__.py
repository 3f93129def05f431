"""`pipeline` in the shapes that other libraries expect."""
