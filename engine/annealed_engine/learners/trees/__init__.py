"""Boosted trees: maximum entropy over indicator features that trees choose."""
