"""`test snapshot` and `test list`: the baselines that a diff is judged against."""
