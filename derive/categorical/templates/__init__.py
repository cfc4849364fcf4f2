"""Jinja templates for the modules of categorical models."""
