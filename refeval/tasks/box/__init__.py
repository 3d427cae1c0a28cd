"""Referring expression comprehension: one box, or one point, per expression."""
