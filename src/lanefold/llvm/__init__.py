"""Writing LLVM IR, and having LLVM turn it into machine code."""
