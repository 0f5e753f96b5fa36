"""What OpenCV measures of frames, outside JAX: keypoints, homographies, DIS flow and cuts.

It also finds flicker bands and burnt-in overlays, and makes the thumbnails that are measured.
`measure.py` puts the steps together for a pair of frames. `plate.py` keeps a shot's scenery.
"""
