"""Writes our own requests in each protocol. `protocols` reads them, and the replies."""
