"""`analyze`: explains saved traces, with no model call."""
