"""Any bytes of a register can be routed through the butterfly networks."""

import numpy as np
import pytest

from lanefold.select.networks import route


def followed(passes, size):
    places = held = np.arange(size)
    for is_falling, controls in passes:
        bits = 1 << np.arange(size.bit_length() - 1)
        for bit in bits[::-1] if is_falling else bits:
            held = np.where(np.array(controls) & bit, held[places ^ bit], held)
    return held


@pytest.mark.parametrize("size", [4, 16, 128])
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("unwanted", [0, 0.3, 0.9])
def test_random_maps_arrive(size, repeats, unwanted):
    rng = np.random.default_rng(size)
    for _ in range(50):
        wanted = rng.choice(size, size, replace=repeats)
        wanted[rng.random(size) < unwanted] = -1
        passes = route(wanted.tolist())
        assert len(passes) <= (4 if repeats else 2)
        assert (followed(passes, size) == wanted)[wanted >= 0].all()


def test_every_third_byte_takes_one_pass():
    assert len(route([3 * place % 128 for place in range(128)])) == 1
