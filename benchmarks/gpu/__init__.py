"""Checks each GPU path against the CPU, times the networks, and trains the `gpu` preset. See docs/gpus.md."""
