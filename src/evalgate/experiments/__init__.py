"""Questions beside the gate: which of two is better, what do today's checks say, what changed."""
