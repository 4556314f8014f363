"""Errors, files, folders, tables and progress."""
