"""Workers, clusters, limits, progress, HTTP and safe writes."""
