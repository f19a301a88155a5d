"""Gaussian beliefs about a vector, and the loop that updates them."""
