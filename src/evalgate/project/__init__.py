"""Finds and loads a project's files."""
