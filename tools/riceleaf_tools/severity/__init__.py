"""How much of a leaf is diseased, and what that comes to for the plots of a trial."""
