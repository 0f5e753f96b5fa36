"""The networks, as Flax modules. Each is sized by a config, and computes in `dtype` with float32 results."""
