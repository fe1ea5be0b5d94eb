"""How entities are stored: numpy columns, and the small handles on their rows that esper holds."""
