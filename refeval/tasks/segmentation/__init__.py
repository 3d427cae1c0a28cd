"""What the semantic, few-shot and mask tasks share."""
