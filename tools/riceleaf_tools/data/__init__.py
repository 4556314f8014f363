"""Sets of labelled photos: reading, grouping, splitting and writing them."""
