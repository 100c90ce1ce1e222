"""Encoding and verifying a tree of videos, with a mirror tree of streams. See docs/archives.md."""
