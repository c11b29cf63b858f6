"""Turns a results file into an account: `report.html`, and the figures in the docs."""
