"""Decodes what only format 1 has: its lossless payloads. Only `decoder.segment` imports this."""
