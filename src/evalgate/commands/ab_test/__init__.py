"""`advanced ab-test`: which of two systems is better."""
