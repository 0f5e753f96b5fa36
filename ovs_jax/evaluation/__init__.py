"""Runs methods over folders of clips, scores them, and writes the paper's tables."""
