"""The hash table from keys to rows, against a dict."""

import random

import numpy as np
import pytest

from disworld.components.entities.index import Index


@pytest.mark.parametrize("key_count", [7, 2000])
def test_the_index_agrees_with_a_dict(key_count):
    rng = random.Random(1)
    keys = [0, -1, 2**63 - 1, -(2**63), *(rng.getrandbits(12) << rng.choice((0, 16, 44)) for _ in range(key_count))]
    index = Index()
    expected = {}
    for row in range(8000):
        key = rng.choice(keys)
        assert index.get(key) == expected.get(key)
        if key in expected and rng.random() < 0.6:
            del index[key]
            del expected[key]
        else:
            index[key] = row
            expected[key] = row
    assert len(index) == len(expected)
    assert index.find_rows(np.array(keys)).tolist() == [expected.get(key, -1) for key in keys]


def test_an_absent_key_is_not_found_and_cannot_be_deleted():
    index = Index()
    assert index.find_rows(np.array([5])).tolist() == [-1]
    index[4] = 0
    assert index.get(5) is None
    assert index.get(2**70) is None
    with pytest.raises(KeyError):
        del index[5]
