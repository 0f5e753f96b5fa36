"""The geometry and the smoothing that several stabilisers share."""
