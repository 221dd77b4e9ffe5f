"""The published figures: pages and charts, filled in from the data files in `results/`."""
