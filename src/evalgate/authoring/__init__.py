"""Verbs for whoever is writing a workflow: start one, list, draw, check and try its steps."""
