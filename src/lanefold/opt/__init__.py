"""Optimizes LLVM IR, block by block."""
