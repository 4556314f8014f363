"""Learning new classes from a few photos, on what the diagnoser sees in them."""
