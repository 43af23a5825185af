"""Image processing that depends on no file format and no model."""
