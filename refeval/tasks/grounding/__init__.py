"""Grounding: the place in an image that an expression refers to."""
