"""Kernel compilation, vectors, small solvers, threads and remote jobs."""
