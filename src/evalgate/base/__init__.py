"""Helpers with no knowledge of the product: errors, values, masking, files and processes."""
