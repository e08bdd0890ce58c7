"""Judging a class raster with no labels, and what to learn and show from the same plots."""
