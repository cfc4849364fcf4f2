"""A vector type for Numba, and special functions that work on it without branches."""
