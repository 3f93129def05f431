"""File systems, safe replacement and stored formats."""
