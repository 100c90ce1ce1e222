"""What is decided before a frame is coded: its place in the order, its QP and its temporal filtering."""
