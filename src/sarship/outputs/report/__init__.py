"""One HTML file that shows the results on a map and in a table, offline."""

from sarship.outputs.report.page import check_report_path, write_report

__all__ = ["check_report_path", "write_report"]
