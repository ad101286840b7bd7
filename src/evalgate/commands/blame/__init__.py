"""`advanced blame`: which part of a change broke the cases."""
