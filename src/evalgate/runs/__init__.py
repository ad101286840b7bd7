"""From options to finished trials: what every command that runs a workflow shares."""
