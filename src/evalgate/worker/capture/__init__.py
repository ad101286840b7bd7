"""Watches a step's model calls at its HTTP client, whatever framework makes them.

The step's own client still sends each request. Before it does, evalgate is asked, and may hold
the call back, change its model or supply a recorded reply. Nothing is parsed here.
"""

from evalgate.worker.capture.hooks import install, watched_clients
from evalgate.worker.capture.watch import NOT_A_STEP, Link, Watch, current_watch

__all__ = ["NOT_A_STEP", "Link", "Watch", "current_watch", "install", "watched_clients"]
