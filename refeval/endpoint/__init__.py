"""Running a model through an OpenAI-compatible endpoint."""
