"""Training data: examples prepared from videos, generated scenes, and the samples drawn from both.

An example is a few consecutive frames of a clip, stored as JPEG. A sequence is consecutive frames
that have been decoded.
"""
