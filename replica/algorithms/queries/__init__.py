"""Posteriors, and the strategies that choose the next example by them."""
