"""The names in tagged text: merged by spelling, counted, and compared between two periods."""
