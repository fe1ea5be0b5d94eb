"""Entities as rows of text."""

import pytest

from disworld.node import Node
from disworld.node.cli.console.rows import HEADING_LINE, format_rows, format_rows_to_width


@pytest.fixture
def cessna():
    node = Node(offline=True, id="1:59315")
    node.spawn(marking="SKYHAWK 172", type="Cessna 172 Skyhawk", lat_deg=-39.83, lon_deg=-184.05, alt_m=2500)
    return node.world.columns()


def test_a_terminal_of_80_columns_shows_the_name_of_the_type(cessna):
    heading, row = format_rows_to_width(cessna, 80)
    assert len(row) <= 80
    assert row.index("Cessna 172 Skyhawk") == heading.index("type")
    assert "1:59315:1 SKYHAWK 172 -39.83000 175.95000  2500" in row


def test_a_wide_terminal_shows_every_column(cessna):
    assert format_rows_to_width(cessna, 120) == [HEADING_LINE, *format_rows(cessna)]
