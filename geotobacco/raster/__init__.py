"""Opening imagery, passes over it, writing and polygons. Knows nothing of plants."""
