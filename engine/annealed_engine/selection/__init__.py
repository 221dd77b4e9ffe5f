"""Choosing a model: splits, search and calibration."""
