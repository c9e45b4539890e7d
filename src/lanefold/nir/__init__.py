"""Mesa's language of algebraic rules, as an input to our matcher and prover.

loader            runs a rule file, and finds its passes
syntax, options   the tuples and strings of a rule, and its C condition
sizes             the bit sizes at which a rule can match
opcode, opcodes   what each opcode means
helpers           what each condition of `nir_search_helpers.h` means
reading, sizing   a rule's variables and conditions, and its nodes at one choice of sizes
rules             all of that, as a rule for the engine
lifting           LLVM's operations as opcodes, and back
"""
