"""The image judge: the model observes, and `tasks.judge` scores."""
