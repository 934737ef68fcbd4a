"""What `autodev new` fills in."""
