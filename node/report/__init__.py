"""The after-action report: forces, shots, kills, lifetimes and a timeline, as text, JSON or one HTML page.

`ReportAccumulator` takes PDUs from any source, `read_report` feeds it a capture, and the writers take its `Report`.
"""

from ..analysis.accumulator import ReportAccumulator
from ..analysis.model import Report
from .html import write_html
from .json import write_json
from .reading import read_report
from .text import write_text

__all__ = ["Report", "ReportAccumulator", "read_report", "write_html", "write_json", "write_text"]
