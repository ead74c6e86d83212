"""The report: one HTML file that opens offline, and its tables and figures as files."""
