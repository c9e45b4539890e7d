"""Folds that move lanes: shuffles, inserts, extracts, loads and reductions."""
