"""The instruments and panels that are drawn over the views."""
