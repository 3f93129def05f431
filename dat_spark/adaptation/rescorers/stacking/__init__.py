"""The span tagger's own spans."""
