"""Runs trials on the workers of a Dask cluster. Needs the `cluster` extra."""

from evalgate.runner.cluster.client import Cluster, open_cluster

__all__ = ["Cluster", "open_cluster"]
