"""The three tasks that score pixels: `semantic`, `fewshot` and `mask`."""
