"""Trained networks on disk, and the model that a preset and its weights make together."""
