"""The verb `init`: one module for each way to start a project."""
