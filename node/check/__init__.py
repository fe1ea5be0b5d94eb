"""Diagnoses a live or recorded exercise: the traffic of each sender, and its protocol and behaviour errors."""

from .checker import ExerciseChecker, check_capture
from .report import CheckReport, Finding, SenderReport, as_text

__all__ = ["CheckReport", "ExerciseChecker", "Finding", "SenderReport", "as_text", "check_capture"]
