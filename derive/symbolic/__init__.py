"""The mathematics of a declaration: stable forms, expectations and the likelihoods built from them."""
