"""Section 3 of the paper. `align.align` runs it on a pair of frames, in inference and in training.

The *reference* I_i is the frame whose border is wanted. Its *neighbour* I_{i-1} is an adjacent
frame, and the *aligned* neighbour Î_{i-1} is that frame after the coarse stage. A flow called
`a_to_b` lies on picture a's grid, and points to where each of its pixels is in picture b.

The modules, in the paper's order:

    coarse        Section 3.1    A mesh from keypoints warps the neighbour towards the reference.
    flow          Eq. 1-2        The flow that is left inside the shared view, reversed.
    affinity      Eq. 3-5        A U-Net predicts affinities, and corrects the reversed flow.
    align         Eq. 6-12       Runs the above, and propagates the flow with `ops.propagate`.
    extrapolate   Eq. 13-15      That flow carries the neighbour's pixels into the border.
    iterative                    Repeats all of it, to reach more distant frames.

Eq. 16-18 are in `training.stages.fine`, and `deep_homography` is Table 2's baseline. Two more are
not from the paper: `lightweight` has the fast presets' stand-ins for its networks, and `batching`
runs the aligner over a stream of pairs.

Only the `paper` preset runs `extrapolate` and `iterative`. The others stop at Eq. 12: they align
each frame once, to the *next* one as its neighbour, and `chained/` draws borders from those flows.
"""
