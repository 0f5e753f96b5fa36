"""Quality measures, the true-border test and the benchmark."""
