"""From weed polygons to the zones and files that a sprayer loads."""
