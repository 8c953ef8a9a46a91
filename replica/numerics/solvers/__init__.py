"""Newton's method, and the checks that turn its roots into digits."""
