"""The decisions of lossless and near-lossless coding."""
