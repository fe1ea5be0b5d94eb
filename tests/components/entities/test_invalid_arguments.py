"""No argument makes a kernel use a row that is not the caller's, and a call that raises changes nothing."""

import numpy as np
import pytest

from disworld.components import EntityGoneError, State
from disworld.node import Node


class CallbackNumber:
    """The number 7, whose conversion to a float calls `callback`."""

    def __init__(self, callback):
        self._callback = callback

    def __float__(self):
        self._callback()
        return 7.0


@pytest.fixture
def node():
    node = Node(offline=True)
    node.spawn_many(3, lat_deg=[0, 1, 2])
    return node


@pytest.mark.parametrize("rows", [np.array([[0, 1]]), np.zeros((2, 0), int), np.array(1), np.array([3])])
def test_invalid_rows_raise_index_error(node, rows):
    local = node.world.local
    with pytest.raises(IndexError):
        local.set(rows, alt_m=1)
    with pytest.raises(IndexError):
        local.predict_locations(rows, 0)
    with pytest.raises(IndexError):
        local.columns(rows)


def test_columns_keep_the_rows_that_they_were_given(node):
    mask = np.array([False, True, False])
    columns = node.world.local.columns(mask)
    mask[:] = True
    assert columns.lat_deg == pytest.approx([1])


def test_integer_columns_have_native_byte_order(node):
    columns = node.world.local.columns()
    assert columns.appearance.dtype == columns.capabilities.dtype == np.uint32


def test_a_set_during_the_conversion_of_another_does_not_change_its_values(node):
    first, second, _ = (entity[State] for entity in node.world)
    first.set(lat_deg=10, alt_m=CallbackNumber(lambda: second.set(lat_deg=20)))
    assert (first.lat_deg, first.alt_m, second.lat_deg) == (10, 7, 20)
    spawned = node.spawn(lat_deg=30, alt_m=CallbackNumber(lambda: second.set(lat_deg=40, lon_deg=50)))[State]
    assert (spawned.lat_deg, spawned.lon_deg) == (30, 0)


def test_a_set_of_an_entity_that_its_conversion_removes_raises(node):
    entity = node.world.local.entities[0]
    with pytest.raises(EntityGoneError):
        entity[State].set(alt_m=CallbackNumber(entity.remove))


def test_an_array_set_whose_conversion_removes_an_entity_raises(node):
    local = node.world.local
    with pytest.raises(RuntimeError, match="joined or left"):
        local.set(alt_m=CallbackNumber(local.entities[0].remove))
    assert local.columns().alt_m == pytest.approx([0, 0], abs=1e-6)
