"""Whole-process comparisons with the scripts that refeval replaces. Run them with `make bench`."""
