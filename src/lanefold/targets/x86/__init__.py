"""x86-64: its CPUs, instructions, rules and costs."""
