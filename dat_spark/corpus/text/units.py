"""Tokens of messages that are units of their own: no name runs into or out of one."""

LINK = r"(?i)^(https?://|www\.)"
ADDRESS = r"^[^@]+@[^@]+\.\pL+$"
HANDLE = r"^@[\pL\pN_]"
HASHTAG = r"^#\pL"
UNIT = f"{HANDLE}|{HASHTAG}|{ADDRESS}|{LINK}"
