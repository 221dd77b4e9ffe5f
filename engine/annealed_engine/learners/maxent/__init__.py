"""Conditional maximum entropy: likelihood, penalties and feature induction."""
