"""Plain numpy versions of the kernels, written from docs/format/. They import nothing from lfpcodec, and use int64."""
