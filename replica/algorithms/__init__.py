"""What runs on data. None of it knows a theory."""
