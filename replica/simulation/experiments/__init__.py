"""One experiment a kind of model."""
