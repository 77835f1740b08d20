"""Errors, limits, atomic files and safe text."""
