"""The default predictor: motion hypotheses, a learned blend, and adaptation to the clip."""
