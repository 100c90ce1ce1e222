"""What a container holds besides its video: how a stream stores it, and how PyAV gets it back."""
