"""A module for each command, with its steps in order."""
