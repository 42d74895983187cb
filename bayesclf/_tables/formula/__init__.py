"""The formula language: from text, through terms, to the columns of a matrix."""
