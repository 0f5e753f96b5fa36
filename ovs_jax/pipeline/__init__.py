"""Streams a clip through analysis, a stabiliser and the renderer."""
