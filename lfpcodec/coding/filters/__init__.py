"""What cleans a predicted or reconstructed plane."""
