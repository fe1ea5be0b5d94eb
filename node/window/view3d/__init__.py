"""The software renderer of the cockpit and chase views."""
