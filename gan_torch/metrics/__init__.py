"""How close generated images come to real ones."""
