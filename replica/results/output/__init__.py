"""How results leave: as tables, plots and files."""
