"""What the stabilisers share."""
