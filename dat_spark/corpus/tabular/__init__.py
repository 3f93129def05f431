"""Rows and columns, as CSV files, workbooks and tables have them."""
