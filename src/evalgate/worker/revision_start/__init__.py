"""What the programs of another revision run first."""
