"""Maximum entropy beside its peers: accuracy, speed and scale."""
