"""Factorised Hessians, and the choice between them."""
