"""Arm's 64-bit architecture, with NEON."""
