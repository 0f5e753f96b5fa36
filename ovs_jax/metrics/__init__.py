"""Measures of a result, taken from its pixels alone. Nothing here imports JAX."""
