"""Fits a smooth network to data, and estimates its law's matrices."""
