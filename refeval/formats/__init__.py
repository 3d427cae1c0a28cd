"""Bytes to rows and arrays."""
