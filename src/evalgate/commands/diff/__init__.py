"""`test diff`: whether the system got worse than its snapshot."""
