"""`run`: every chosen case through every chosen system."""
