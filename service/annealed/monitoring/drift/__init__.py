"""Drift: served rows counted into the bins of a training profile, and compared with it."""
