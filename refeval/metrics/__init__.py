"""Pure arithmetic on arrays: no files, no settings."""
