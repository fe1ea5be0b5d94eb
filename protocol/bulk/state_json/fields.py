"""The fields of an Entity State, as its declaration gives them."""

from ... import EntityStatePdu
from ...pdus.parameters import VariableParameter
from ...wire.declarations import get_layout, resolve_field_type
from ..states import ENTITY_STATE_DTYPE

LAYOUT = get_layout(EntityStatePdu)
FIXED_SIZE = ENTITY_STATE_DTYPE.itemsize
LIST_KEY = "variable_parameters"
PARAMETER_TYPE = resolve_field_type(VariableParameter)
FIELD_TYPES = {name: field.field_type for name, field in LAYOUT.fields.items() if name != LIST_KEY}
