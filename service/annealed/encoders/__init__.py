"""Sentence encoders, which models of text share."""
