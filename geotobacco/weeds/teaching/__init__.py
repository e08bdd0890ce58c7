"""A model for one field from a few marks: a linear head, grafted onto a base model's graph."""
