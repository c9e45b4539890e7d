"""Types, nodes, operations and their meaning.

types, graph, ops         the nodes of a compilation, and the primitives
terms, definitions        the algebra of rules, and operations that are defined in it
fixed_point, intrinsics   the defined operations of SIMD instruction sets, and of LLVM
floating, bitfields       those of shading languages and GPUs; `packing` has their short vectors
elementary, soft          exponentials and logarithms, and the arithmetic that some CPUs lack
instruction               a defined operation with a cost and a spelling
evaluate, printer         a graph's values, and its text
journal                   what a compilation did, for a report
"""
