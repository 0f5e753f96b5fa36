"""Pure, batched, differentiable JAX operators. Images are (..., H, W, C); points are (x, y)."""
