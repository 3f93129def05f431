"""How far corpora are apart: profiles that add up, and the measures taken from them."""
