"""Where early pickles look for the steps of a replica calculation."""
