"""Runs workflows over cases, and records each trial."""
