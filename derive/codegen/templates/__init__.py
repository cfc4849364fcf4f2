"""Jinja templates for the loops of a generated module."""
