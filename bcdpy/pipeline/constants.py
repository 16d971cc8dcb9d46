"""What the kernels around a method share with the modules that run them."""

# A back end's `tally` is an int32 array. It counts noisy pixels by the top 16 bits of their brightness as a float,
# which is 128 bins a stop. After these bins come:
BINS = 2**15
DAMAGED, EMPTY, UNMEASURED = BINS, BINS + 1, BINS + 2  # counts of pixels
RIGHT, BOTTOM, LEFT, TOP = BINS + 3, BINS + 4, BINS + 5, BINS + 6  # how far sampled pixels reach toward each side
GUIDED = BINS + 7  # 1 if an undamaged pixel has a guide that is not zero
ROUGH = BINS + 8  # 1 if too few batches measured the noise of an undamaged pixel
TALLY_SIZE = BINS + 9

QUIET = 1e-6  # Noise below this share of the squared brightness is none.

FILL_REACH = 4  # A missing value is the mean of the nearest ring that has any, up to this far away.
WIDEST_GAP = 8  # Unsampled pixels in a gap up to this wide are filled in the result. Wider gaps were not rendered.

LARGEST_PART = 1e15  # of a pass or its deviation, in exposed units. Its square has to be a float32.

# alpha.py explains these.
EDGE_REACH = 3  # An edge is soft if alpha changes within this many pixels to both sides along some line ...
SOFT_STEP = 0.5  # ... but by no more than this, and along no line all the way from 0 to 1.
SURE_CHANGE = 0.15  # The filter leaks less than this across a crisp edge, so a greater change removes noise.
MOST_GAIN = 16.0  # of a colour that follows an alpha which is kept
