"""Training in torch, and export to integer models."""
