"""Records, boxes, errors, files and progress, shared by every layer."""
