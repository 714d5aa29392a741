"""Encoders: everything between the decoder and the cache."""
