import numpy as np

from auditor.algorithms.arrays import find


def test_find_gives_the_first_place_of_each_value(routine_mode):
    dice = np.random.default_rng(0)
    for size in range(60):
        keys, wanted = np.sort(dice.integers(0, 50, size)), dice.integers(-5, 55, 40)
        listed = keys.tolist()
        assert find(keys, wanted).tolist() == [listed.index(one) if one in listed else -1 for one in wanted]
