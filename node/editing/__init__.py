"""Cuts and merges captures, by copying their packets unchanged."""

from .clock_offset import ClockOffset
from .cutting import CutResult, TimeRange, cut_capture
from .merging import MergedInput, merge_captures

__all__ = ["ClockOffset", "CutResult", "MergedInput", "TimeRange", "cut_capture", "merge_captures"]
