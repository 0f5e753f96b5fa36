"""Plumbing that knows nothing of video: devices, threads, files and kept traces."""
