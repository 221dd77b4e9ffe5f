"""The job that trains a model: its request, its checks, its task, and promotion."""
