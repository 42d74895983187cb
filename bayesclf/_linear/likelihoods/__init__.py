"""How a row's scores meet its target."""
