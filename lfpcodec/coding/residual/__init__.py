"""Transform blocks: intra prediction, transforms, quantisation and their syntax."""
