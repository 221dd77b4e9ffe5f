"""The shapes that a classifier can take: each gives every row a score per output."""
