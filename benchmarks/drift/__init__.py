"""Drift: how trustworthy its alarms are, and what it costs."""
