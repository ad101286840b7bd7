"""The process in which users' Python runs, under the project's own interpreter.

It must work on Python 3.10 with nothing installed, so it imports only the standard library,
`base.errors` and `base.threads`. `project.code` starts it and talks to it.
"""
