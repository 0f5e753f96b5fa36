"""Kernels for XLA's CPU backend. Each computes what a plain operator in `ops/` does, only faster.

tests/test_cpu_kernels.py holds each against its operator, and benchmarks/cpu_kernels.py measures
what each saves of a real run.
"""
