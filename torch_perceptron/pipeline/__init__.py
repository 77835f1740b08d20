"""A whole experiment and what it leaves: the trained model, its figures and its files."""
