"""Request and checkout in; plan, patch and review out."""
