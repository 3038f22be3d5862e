"""Fuzz targets for all that hwtrace parses, their seeds, and the inputs that once found a fault."""
