"""Tokens, sentences, documents and labels."""
