"""Geodesy, georeferences, acquisition geometry and vector files."""
