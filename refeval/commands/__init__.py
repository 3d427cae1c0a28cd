"""A module for each command, with its steps in order. The public Python functions are these."""
