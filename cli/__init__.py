"""The ``stratalik`` command."""
