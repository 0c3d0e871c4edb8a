"""Sentinel-1 products as ESA distributes them."""
