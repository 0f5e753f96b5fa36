"""Generated scenes and training data."""
