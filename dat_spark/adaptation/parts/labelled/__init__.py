"""Learn from labelled sentences where names end, which types they are, and which count."""
