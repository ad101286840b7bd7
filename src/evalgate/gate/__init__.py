"""From trials to a verdict, with no model call: tallies, the one comparison, and rules."""
