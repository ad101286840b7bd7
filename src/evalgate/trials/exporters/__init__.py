"""Sends finished trials to OpenTelemetry collectors and Langfuse. Needs the `otel` extra."""

from evalgate.trials.exporters.delivery import export_trials, open_exporters

__all__ = ["export_trials", "open_exporters"]
