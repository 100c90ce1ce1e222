"""One trainer for each kind of network, and what they share."""
