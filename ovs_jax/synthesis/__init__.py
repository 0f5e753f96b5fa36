"""Out-of-boundary view synthesis: pair alignment, the schedules and fusion."""
