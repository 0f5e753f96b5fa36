"""Takes a clip from decoded frames to finished ones. Start with `run.run_pipeline`."""
