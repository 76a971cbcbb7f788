"""Any table as Gaussian columns: fitted scales, levels, missing cells and curves."""
