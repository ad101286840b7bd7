"""Records the model calls of Python and command steps, and holds them to the run's limits.

`worker.capture` sees each request where it is made. Here it is read, replayed or paid for.
"""
