"""A reviewer's answers about phrases: what to ask, how to read the sheet, and what follows."""
