"""Results: the Detections collection, vector formats, tables, quicklooks and the report."""
