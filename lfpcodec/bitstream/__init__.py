"""The stream's container: header, packets, checksums and index."""
