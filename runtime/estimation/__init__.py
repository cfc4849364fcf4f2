"""Passes over the shards, the solver, and the estimators made from them."""
