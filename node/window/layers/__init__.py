"""The window's built-in layers: sound, and the soldier's figure and controls."""
