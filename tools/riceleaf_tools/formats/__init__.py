"""One module for each file format of labels and records."""
