"""The figures that the paper (Xu, Zhang and Tao, 2021) reports on NUS. None is measured here."""

PaperScores = tuple[float, float, float]  # Cropping, distortion, stability.

# The categories of NUS that the paper averages over. It leaves Zooming out.
FIVE_CATEGORIES = ("Regular", "QuickRotation", "Parallax", "Crowd", "Running")

# Means over the five categories.
TABLE_1: dict[str, PaperScores] = {
    "DIFRINT": (0.949, 0.854, 0.823),
    "PWStabNet": (0.877, 0.924, 0.830),
    "PWStabNet+OVS": (0.959, 0.957, 0.832),
    "Yu et al.": (0.827, 0.722, 0.814),
    "Yu et al.+OVS": (0.922, 0.784, 0.834),
    "StabNet": (0.676, 0.731, 0.741),
    "StabNet+OVS": (0.763, 0.829, 0.748),
    "MeshFlow": (0.770, 0.673, 0.813),
    "MeshFlow+OVS": (0.898, 0.683, 0.823),
    "DUT": (0.867, 0.895, 0.845),
    "DUT+OVS": (0.967, 0.926, 0.847),
    "DUT+OVS*": (0.999, 0.944, 0.849),
}

# The supplement's rows for DIFRINT and DUT, in the order of `FIVE_CATEGORIES`.
TABLE_5: dict[str, tuple[PaperScores, ...]] = {
    "DIFRINT": (
        (0.939, 0.934, 0.838),
        (0.953, 0.633, 0.826),
        (0.946, 0.922, 0.817),
        (0.939, 0.910, 0.809),
        (0.938, 0.871, 0.825),
    ),
    "DUT": (
        (0.924, 0.952, 0.850),
        (0.834, 0.841, 0.882),
        (0.883, 0.904, 0.829),
        (0.896, 0.927, 0.818),
        (0.797, 0.848, 0.845),
    ),
    "DUT+OVS": (
        (0.989, 0.960, 0.852),
        (0.941, 0.872, 0.880),
        (0.962, 0.905, 0.834),
        (0.977, 0.937, 0.817),
        (0.968, 0.902, 0.850),
    ),
    "DUT+OVS*": (
        (0.999, 0.981, 0.853),
        (0.998, 0.929, 0.881),
        (0.998, 0.943, 0.837),
        (0.999, 0.953, 0.818),
        (0.999, 0.918, 0.854),
    ),
}

# The stages of alignment: `PaperScores`, then PSNR and SSIM on DeepStab's validation crops.
TABLE_2: dict[str, tuple[float, ...]] = {
    "one homography": (0.961, 0.904, 0.845, 15.71, 0.74),
    "coarse only": (0.961, 0.917, 0.848, 17.66, 0.61),
    "fine only": (0.868, 0.884, 0.845, 18.60, 0.72),
    "coarse and fine": (0.967, 0.926, 0.847, 22.84, 0.82),
}

# The rounds of the iterative schedule.
TABLE_3: dict[str, PaperScores] = {
    "0 iterations": (0.867, 0.895, 0.845),
    "5 iterations": (0.938, 0.930, 0.847),
    "10 iterations": (0.967, 0.926, 0.847),
    "15 iterations": (0.970, 0.925, 0.847),
}

# On Regular alone, by the weights of the edge loss L_G and the mask loss L_M.
TABLE_6: dict[str, PaperScores] = {
    "edges 2, mask 1.5": (0.987, 0.963, 0.852),
    "edges 2, mask 2.5": (0.989, 0.960, 0.849),
    "edges 1.5, mask 2": (0.989, 0.961, 0.851),
    "edges 2.5, mask 2": (0.990, 0.960, 0.852),
    "edges 2, mask 2": (0.989, 0.960, 0.852),
}
