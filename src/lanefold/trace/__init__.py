"""From a NumPy function to a program of loop nests."""
