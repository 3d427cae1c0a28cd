"""The types that every task shares, errors, options and safe writes."""
