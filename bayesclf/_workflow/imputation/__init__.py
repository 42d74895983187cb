"""Multiple imputation: the fits to completed tables, their mixture, and new rows with gaps."""
