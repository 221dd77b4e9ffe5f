"""How like the training rows a row is, as a share of held-out rows that are no more so."""
