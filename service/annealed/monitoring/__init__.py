"""What happens to a model after deployment: the rows that it serves, and how they drift."""
