"""Covariances, tests and intervals."""
