"""Counting the crop: its plants, their rows, and the gaps between them."""
