"""The parts of ``speed.py``. Each section yields the rows of one table."""
