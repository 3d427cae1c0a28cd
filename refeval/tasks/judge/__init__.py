"""Verdicts on generated images, scored from 0 to 4 by a fixed rubric."""
