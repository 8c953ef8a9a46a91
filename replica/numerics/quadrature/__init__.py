"""Where an integrand has its features and its mass, and the grids that follow them."""
