"""What the dashboard keeps."""
