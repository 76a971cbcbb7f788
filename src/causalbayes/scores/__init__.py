"""Family scores and graph priors."""
