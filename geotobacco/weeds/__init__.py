"""From imagery to classes and weed polygons, and training the models that do it."""
