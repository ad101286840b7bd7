"""Traces that other tools wrote, read as trials."""
