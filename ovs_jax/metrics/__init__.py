"""Measures of a stabilised video, computed from its pixels alone with NumPy and OpenCV."""
