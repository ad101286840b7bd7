"""Verbs that explain saved traces. Each returns a `Report`, and none calls a model."""
