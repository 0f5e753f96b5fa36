"""Warps from and for other programs: their conventions, our file, and their recovery from a finished video."""
