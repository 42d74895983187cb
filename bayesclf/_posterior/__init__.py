"""What an engine returns, as plain arrays."""
