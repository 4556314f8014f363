"""Synthetic training photos, without a framework."""
