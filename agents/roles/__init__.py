"""One module for each role that a model plays: its tools, its result and its first message. See `registry.py`."""
