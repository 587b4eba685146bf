"""The report: pages, figures and tables, written from a stored `Record` alone."""
