"""The chained schedule."""
