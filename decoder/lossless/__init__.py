"""The loops of lossless and near-lossless coding. The encoder runs them too, with its own choices."""
