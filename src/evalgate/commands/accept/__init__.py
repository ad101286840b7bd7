"""`test accept`: the file by which a change says that a drop is intended."""
