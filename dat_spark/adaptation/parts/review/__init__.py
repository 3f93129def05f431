"""Questions about phrases for a reviewer, and the answers at work."""
