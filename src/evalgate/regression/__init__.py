"""Snapshots, diffs and gates: the loops and reports that end in a verdict."""
