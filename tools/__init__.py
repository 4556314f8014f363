"""Photos, annotations, splits, records and scores. Imports no deep learning framework."""
