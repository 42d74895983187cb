"""Whatever fits more than once."""
