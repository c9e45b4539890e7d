"""From loop nests over scalar graphs to a CPU's vector loops, or to a GPU's kernels."""
