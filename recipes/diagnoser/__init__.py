"""How the included diagnoser is trained, measured and exported."""
