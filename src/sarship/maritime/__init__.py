"""Coastline, land mask, ship dimensions and azimuth ambiguities."""
