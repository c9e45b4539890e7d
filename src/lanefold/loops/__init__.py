"""From loop nests over scalar graphs to vector loops, tails and row blocks."""
