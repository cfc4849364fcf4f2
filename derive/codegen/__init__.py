"""From symbolic stratum programs to the source of a Numba module."""
