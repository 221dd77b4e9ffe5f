"""The learners, one for each kind of model, and their contract with the search."""
