"""Finding the rules that raise the likelihood most."""
