"""Networks whose error is smooth in their weights."""
