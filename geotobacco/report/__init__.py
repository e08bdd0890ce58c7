"""The HTML report builder and its templates."""
