"""Results as text: a Run goes in, a string comes out."""
