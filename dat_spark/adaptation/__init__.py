"""Learn which source words can stand in for target words, and rewrite text with them."""
