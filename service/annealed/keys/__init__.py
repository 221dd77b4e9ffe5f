"""API keys, and the check of each request against them."""
