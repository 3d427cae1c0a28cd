"""Data sets: where their files lie and what their classes are."""
