"""A model's report: one HTML page that a reviewer can read, print and file."""
