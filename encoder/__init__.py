"""The encoder's decisions."""
