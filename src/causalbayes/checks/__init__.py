"""Where a fit disagrees with its data: `cautions` runs with every fit, and `report` on request."""
