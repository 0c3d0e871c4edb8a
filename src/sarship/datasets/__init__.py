"""Annotated images on disk, in the directory layouts that their authors publish."""
