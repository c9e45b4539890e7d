"""From a NumPy function to a program of loop nests."""

from lanefold.trace.tracer import trace

__all__ = ["trace"]
