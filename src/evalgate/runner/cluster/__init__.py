"""Runs trials on the workers of a Dask cluster. Needs the `cluster` extra."""

from evalgate.runner.cluster.client import ClusterClient, open_cluster

__all__ = ["ClusterClient", "open_cluster"]
