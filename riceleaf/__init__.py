"""The command, the workflow and the reports."""
