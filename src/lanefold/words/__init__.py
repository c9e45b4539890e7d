"""Instruction selection in LLVM IR for a GPU, whose registers are single words of 32 bits."""
