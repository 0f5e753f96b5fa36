"""Plumbing: devices, threads, files and kept traces."""
