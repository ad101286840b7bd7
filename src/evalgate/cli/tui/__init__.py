"""The full-screen UI. It builds a command line, and runs just that in a process of its own."""
