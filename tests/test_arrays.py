import pickle

import numpy as np

from auditor.algorithms.arrays import find
from auditor.algorithms.columns import Columns, objects
from auditor.algorithms.groups import grouped, matches


def test_find_gives_the_first_place_of_each_value(routine_mode):
    dice = np.random.default_rng(0)
    for size in range(60):
        keys, wanted = np.sort(dice.integers(0, 50, size)), dice.integers(-5, 55, 40)
        listed = keys.tolist()
        assert find(keys, wanted).tolist() == [listed.index(one) if one in listed else -1 for one in wanted]


EXTREMES = np.array([0, 1, -1, 1 << 32, 1 << 62, -(1 << 63), (1 << 63) - 1])


def random_columns(dice, rows):
    return [dice.choice(EXTREMES, rows), dice.choice(EXTREMES[:4], rows).view(np.uint64), dice.random(rows) < 0.5]


def test_groups_are_numbered_as_they_appear(routine_mode):
    dice = np.random.default_rng(1)
    for size in range(80):
        columns, values = random_columns(dice, size)[: 1 + size % 3], dice.integers(0, 4, size)
        members = {}
        for row, key in enumerate(zip(*columns, strict=True)):
            members.setdefault(key, []).append(row)
        groups, expected = grouped(*columns), list(members.values())
        assert [own.tolist() for own in groups.members()] == expected
        assert groups.firsts.tolist() == [own[0] for own in expected]
        assert groups.least(values).tolist() == [values[own].min() for own in expected]
        assert groups.greatest(values).tolist() == [values[own].max() for own in expected]
        assert groups.having(values == 0).tolist() == [0 in values[own] for own in expected]
        assert groups.count_distinct(values).tolist() == [len(set(values[own])) for own in expected]


def test_a_row_matches_the_first_that_is_equal(routine_mode):
    dice = np.random.default_rng(2)
    for size in range(60):
        wanted, keys = random_columns(dice, 30), random_columns(dice, size)
        listed = list(zip(*keys, strict=True))
        expected = [listed.index(row) if row in listed else -1 for row in zip(*wanted, strict=True)]
        assert matches(wanted, keys).tolist() == expected


def test_columns_give_the_same_rows_whenever_they_are_read():
    dice = np.random.default_rng(3)
    for _ in range(100):
        plain = {"number": np.arange(20), "pair": objects([(at, at) for at in range(20)])}
        table = Columns(plain)
        for step in range(6):
            rows = dice.integers(0, len(table), dice.integers(1, 20))
            table, plain = table.take(rows), {name: values[rows] for name, values in plain.items()}
            plain[str(step)] = dice.integers(0, 9, len(table))
            table = table.with_columns(**{str(step): plain[str(step)]})
            table.arrays(str(dice.choice(table.names)))
        expected = list(zip(*plain.values(), strict=True))
        assert pickle.loads(pickle.dumps(table)).tuples() == table.tuples() == expected
