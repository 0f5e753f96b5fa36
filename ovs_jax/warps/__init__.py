"""Warps to and from other programs: their conventions, our file, and recovery from a video."""
