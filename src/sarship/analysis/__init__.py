"""Analysis across inputs: zones, coverage, duplicates, tracks, fixed structures and summaries."""
