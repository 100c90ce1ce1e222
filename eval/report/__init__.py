"""Reports: a small document model, written as HTML, Markdown, CSV and text, with plots as vector files."""
