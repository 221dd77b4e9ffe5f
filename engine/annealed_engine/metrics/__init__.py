"""What is measured of a model: its decisions, its probabilities and their ranking."""
