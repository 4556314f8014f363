"""The work behind each rule of the Snakefile."""
