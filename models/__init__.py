"""The catalogue: one declaration a file, each named ``model``."""
