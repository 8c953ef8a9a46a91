"""An expansion for a reader: its text, its steps and its figure."""
