"""StyleGAN2-ADA in plain PyTorch: training, generation and metrics."""
