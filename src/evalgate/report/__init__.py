"""One versioned report, and renderers that decide nothing."""
