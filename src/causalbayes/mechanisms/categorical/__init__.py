"""Tables of probabilities: the BDeu score."""
