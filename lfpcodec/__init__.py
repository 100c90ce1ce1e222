"""A video codec built on learned frame prediction."""
