"""The words and tables of report.html."""
