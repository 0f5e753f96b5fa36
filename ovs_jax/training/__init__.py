"""Trains the pipeline's networks. One loop serves every stage.

config, experiment   A run's settings, and their files.
stages/              What each stage samples, predicts, minimises and validates.
batches              This host's share of every batch.
start, optimizer     The networks and the optimiser that a run starts with.
step                 One update.
loop                 The run, with `validation`, `checkpoints` and `provenance`.
log, meter, outcome  What it reports. `profiler` traces some steps.
dry_run              A run's size, without running it.
"""
