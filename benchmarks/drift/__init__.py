"""How trustworthy the alarms of drift are."""
