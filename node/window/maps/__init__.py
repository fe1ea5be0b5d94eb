"""The 2D map: its projection, grid, symbols, trails and effects."""
