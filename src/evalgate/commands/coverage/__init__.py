"""`advanced coverage`: which instructions of the prompts the suite guards."""
