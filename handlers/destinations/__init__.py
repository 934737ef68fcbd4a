"""Where the base comes from, where a patch goes, and what CI says."""
