"""Experiments on what uncertainty is worth, shared by the benchmarks and the notebooks."""
