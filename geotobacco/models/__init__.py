"""Model files, their cards and their runtimes. Knows nothing of geography."""
