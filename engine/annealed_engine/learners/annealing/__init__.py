"""Deterministic annealing: the free energy, its cooling, and the structures that it trains."""
