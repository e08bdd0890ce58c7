"""The data of the general weed model."""
