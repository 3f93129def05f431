"""The command line. Each command is made from a function of the library; see `flags.py`."""
