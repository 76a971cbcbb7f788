"""Linear equations with Gaussian noise: the BGe score."""
