"""Types, nodes, operations and their meaning."""
