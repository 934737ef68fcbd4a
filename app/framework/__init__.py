"""What plugins are written against: the router, the context, commands and task kinds, and what loads and runs them."""
