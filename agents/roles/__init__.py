"""One module for each role: its prompt, tools, result and brief."""
