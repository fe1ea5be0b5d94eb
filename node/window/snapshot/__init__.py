"""The window's code that runs in the node's thread: it takes snapshots, and applies the user's input."""
