"""Systems that show a node's world as text."""
