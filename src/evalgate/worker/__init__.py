"""What runs users' Python."""
