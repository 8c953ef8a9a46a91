"""The cavity theory of kernel regression on rows drawn from a table (Malzahn and Opper 2003)."""
