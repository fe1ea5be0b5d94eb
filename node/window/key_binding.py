"""`KeyBinding`, and functions that build the common kinds."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple


class KeyBinding(NamedTuple):
    """A group of keys with one action. `callback` receives the key's index in `keys`, and whether it is pressed."""

    keys: tuple[str, ...]
    description: str
    callback: Callable[[int, bool], object]
    hint: str = ""
    """The label in the bottom bar, or empty if the binding is not shown there."""


def bind_press(keys: str, description: str, *actions: Callable[[], object], hint: str = "") -> KeyBinding:
    """Bind each of the space-separated `keys` to the corresponding one of `actions`, which is called on a press."""

    def on_key(key_index: int, is_pressed: bool) -> None:
        if is_pressed:
            actions[key_index]()

    return KeyBinding(tuple(keys.split()), description, on_key, hint)


def bind_key_pair(keys: str, description: str, action: Callable[[int], object], hint: str = "") -> KeyBinding:
    """Bind the first of two `keys` to `action(-1)`, and the second to `action(1)`."""
    return bind_press(keys, description, partial(action, -1), partial(action, 1), hint=hint)
