"""The guided method's constants that are not fitted. Numba and the oracle read them here, and CUDA gets them as macros.

Colours are in exposed units, in which the median noisy pixel is 0.25. tuning.py has the fitted constants.
"""

# How far a stage looks, in pixels.
FIREFLY_RADIUS, SHRINK_RADIUS, RETURN_RADIUS = 3, 6, 30
FIREFLY_SIDE = 2 * FIREFLY_RADIUS + 1
FIREFLY_NEIGHBOURS = FIREFLY_SIDE**2 - 1

# Caps, so that squares and their sums stay finite.
LARGEST_COLOR = 1e12  # Brighter pixels pass through untouched.
MOST_BATCHES = 1e9  # stands for any more
LARGEST_GUIDE = 1e4

# Floors, which are added to a value so that a black or noiseless pixel divides by no zero.
TINY = 1e-12  # to a divisor that is otherwise left exact
VARIANCE_FLOOR = 1e-9
FIREFLY_FLOOR, FIREFLY_RELATIVE_FLOOR = 1e-5, 1e-3  # to the neighbours' deviation; the second as a share of the colour
CLEANING_FLOOR = 2e-4  # to the noise of two guides that are compared
PATCH_VARIANCE_FLOOR = 1e-2
ALBEDO_FLOOR = 0.05  # to the albedo, where colour is taken to be proportional to it

# What a stage takes for dark. It is added to a pixel's brightness, or where noted, to the square of that.
RATIO_DARK = 3e-4  # under the local ratio of returned light
SHRINK_DARK = 3e-3  # under the local ratio of the light that shrinking lost
MATCH_DARK = 3e-3  # squared, in the tolerance for two colours
GROUP_DARK = 1e-5  # squared, under a group's relative noise
MERGE_DARK = 1e-3  # in the largest correction
RETURN_DARK = 0.03  # in the most that a firefly gives back

SECOND_CLAIM = 100.0  # After the refiner, a pixel needs this many times the variance for the same claim on lost light.

# The filter. A weight is exp(-energy), and capping the energy keeps weights and their squares normal floats.
MOST_ENERGY, MOST_VOTE_ENERGY = 40.0, 25.0
POSITION_UNIT = 6  # pixels, which puts position on a par with albedo and normal
MOST_DOUBT = 10.0  # a group's relative noise over its members, which scales the ridges
LEAST_RIDGE = 1e-6
RELATIVE_RIDGE = 1e-4  # This share of a matrix's diagonal is added to it, to cover rounding.
LEAST_FREEDOM = 0.05  # caps the correction 1 / (1 - 1 / members) of a lone seed's covariance
THRESHOLD_NOISE_GAIN, THRESHOLD_NOISE_FLOOR = 10.0, 1e-3  # of the relative noise, before `threshold_power`

# The regression's features are position, then albedo, then normal. The colour follows them.
ALBEDO_FEATURE, NORMAL_FEATURE, FEATURES = 2, 5, 8
# What a group adds to each pixel near its seed: three channels of correction, then one of each other.
CORRECTION, VOTES, SMOOTH_VARIANCE = 0, 3, 4

MACROS = tuple((name, value) for name, value in dict(globals()).items() if name.isupper())
