"""What a model said, read out of how it said it."""
