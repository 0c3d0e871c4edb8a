"""Radar images behind one interface, read by window."""
