"""Audit and repair of VOC and SBD labels."""
