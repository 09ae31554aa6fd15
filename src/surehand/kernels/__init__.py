"""Compiled maths on plain arrays."""
