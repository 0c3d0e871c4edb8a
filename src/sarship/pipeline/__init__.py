"""The detection pipeline and its executors."""
