"""Files that are copied into the sandbox, where they make test runners report each test."""
