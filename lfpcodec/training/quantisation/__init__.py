"""From a float module to an integer network."""
