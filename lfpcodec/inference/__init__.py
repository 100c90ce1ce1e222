"""Integer model files and their executors."""
