"""NVIDIA's GPUs, from Turing to Hopper."""
