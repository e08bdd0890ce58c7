"""Reading layers and boundaries, and distances on the ground."""
