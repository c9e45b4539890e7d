"""Qualcomm's Hexagon DSP, with 128-byte HVX vectors."""
