"""How the shipped weights and the stored samples are made."""
