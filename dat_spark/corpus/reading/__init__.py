"""From files to rows of sentences."""
