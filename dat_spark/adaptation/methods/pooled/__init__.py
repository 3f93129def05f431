"""The default method, which pools the evidence for a word. docs/method.md explains it."""
