"""The trigram language model of the decoder and of the divergence measures."""
