"""Still images: what each format holds, read with no change to its samples."""
