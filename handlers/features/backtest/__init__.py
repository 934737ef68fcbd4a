"""A back-test as a task: the agents redo a repository's past fixes, and its real tests grade them."""
