"""One module per file format. Each writes its files, and reads them back."""
