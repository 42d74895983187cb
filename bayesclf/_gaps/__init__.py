"""The joint law of a table's columns, from which its gaps are drawn."""
