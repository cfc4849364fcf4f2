"""Models of a response whose categories the data decide."""
