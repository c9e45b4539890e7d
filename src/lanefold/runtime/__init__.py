"""Compiling traced functions, and calling them from Python and from C."""
