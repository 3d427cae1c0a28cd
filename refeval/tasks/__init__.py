"""The tasks. `table.py` lists them."""
