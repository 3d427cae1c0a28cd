"""Label images: one reader for repair and for scoring."""
