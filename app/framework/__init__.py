"""What plugins are built from. Import it from `autodev.app`."""
