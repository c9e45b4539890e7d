"""The choice of instructions and lane layouts by cost. It knows no target."""
