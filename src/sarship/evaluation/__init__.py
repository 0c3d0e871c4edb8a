"""Scoring predictions against annotations."""
