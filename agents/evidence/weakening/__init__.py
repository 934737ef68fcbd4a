"""Find the tests that a change weakens, and the expected values that it alters. `review.py` is the way in."""
