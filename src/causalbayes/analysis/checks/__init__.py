"""Checks of a fit against its data, one in each file; `report.check` runs them."""
