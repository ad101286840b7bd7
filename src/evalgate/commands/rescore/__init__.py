"""`advanced eval`: today's checks on saved outputs."""
