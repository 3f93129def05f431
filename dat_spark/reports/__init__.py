"""Self-contained HTML pages and CSV files."""
