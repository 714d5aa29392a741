"""Encoder features in Parquet shards, on any fsspec URL."""
