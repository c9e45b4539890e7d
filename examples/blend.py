"""An alpha blend in plain NumPy. `make demo` checks its bits and times it."""

import numpy as np

import lanefold


@lanefold.jit
def blend(fg, bg, alpha):
    """Mixes two planes by a per-pixel alpha, with an exactly rounded division by 255."""
    a = alpha.astype(np.int32)
    return ((fg * a + bg * (255 - a) + 127) // 255).astype(np.uint8)


if __name__ == "__main__":
    white, black = np.full((2, 6), 255, np.uint8), np.zeros((2, 6), np.uint8)
    fade = np.linspace(0, 255, 12, dtype=np.uint8).reshape(2, 6)
    print(blend(white, black, fade))
