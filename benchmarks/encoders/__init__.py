"""Sentence encoders, beside SetFit and sentence-transformers."""
