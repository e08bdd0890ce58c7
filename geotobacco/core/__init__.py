"""Errors, progress, units and outputs that appear whole."""
