"""Statistics and arithmetic on arrays, for any task."""
