"""The command line: parse, call, render, exit. Heavy imports happen inside each command."""
