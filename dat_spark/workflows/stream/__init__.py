"""`stream`: its job, its model, and what it makes of each committed batch."""
