"""The search's kernels on a CUDA GPU. Only `device=cuda` imports them."""
