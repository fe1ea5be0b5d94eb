"""Drawing primitives that all views share."""
