"""Explains a compilation from its journal: findings in words, and a page to explore."""
