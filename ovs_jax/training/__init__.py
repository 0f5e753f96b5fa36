"""Training: one loop for the flow, coarse and fine stages."""
