"""Fitters for the catalogue, written by ``make generate`` from ``stratalik.models``."""
