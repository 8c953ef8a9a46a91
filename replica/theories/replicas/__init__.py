"""The replica trick for a single layer: one module an ansatz or a regime."""
