"""`run`, and the Snakemake workflow that it shares with `study`."""
