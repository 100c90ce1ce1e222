"""Where each feature of a coefficient lies in its row. docs/format/lossy.md gives their arithmetic."""

GUIDES = 4

FRAME_KIND = 0
PLANE = 1
BLOCK_CLASS = 2  # the block's level, whether it is intra, and which quantiser is in use
STATE = 3  # the trellis's
INTRA_MODE = 4
TRANSFORM = 5  # its kind, with the level and whether the block is intra
QP = 6
ROW, COLUMN = 7, 8  # in 32nds of the block
LEFT, ABOVE, ABOVE_LEFT, BELOW_LEFT = 9, 10, 11, 12  # the nearest tokens
TWO_AWAY = 13  # the sum of those two to the left and two above
COMPANY = 14  # how many neighbouring blocks are coded, and how many of those go on
EXPECTED = 15  # the error that the predictor expects

FIRST_MAGNITUDE, MAGNITUDES = 16, 16
"""The next features are each the `log_category` of a magnitude."""
POSITION = 16  # in the scan
NEAR, FAR = 17, 18  # sums of the tokens above and to the left
NEIGHBOUR_ENERGY = 19  # the sum of the neighbouring blocks' tokens
RUN = 20  # zero tokens since the last other one
NONZERO = 21  # the block's tokens that are not zero
ENERGY = 22  # and their sum
BELOW = 23  # a sum of the tokens below and to the left
SPECTRUM, BLURRED_SPECTRUM = 24, 25  # a guide's, at this frequency and around it; each guide has such a pair

PRESET = SPECTRUM + 2 * GUIDES
FEATURES = PRESET + 1
