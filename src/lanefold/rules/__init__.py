"""Target-independent rules, a file for each topic."""
