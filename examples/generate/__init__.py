"""Makes the example files: `python -m examples.generate`. No real model or data set is involved."""
