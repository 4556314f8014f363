"""Generating images, and filtering them."""
