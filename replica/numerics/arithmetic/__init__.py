"""The kinds of number that a kernel runs on: doubles, balls, intervals and spans."""
