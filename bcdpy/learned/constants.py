"""Every constant of the networks' features and tails. Numba reads them from here, and CUDA gets them as macros.

The weights were trained with these values, so none can be tuned. A scale and shift that only centres a feature or an
output stands beside it, as in training/networks.py. Colours are in exposed units.
"""

KNEE = 0.05  # Compression is linear below this colour, and logarithmic above.
LARGEST_COMPRESSED = 12.0  # that the networks are told of. A brighter pixel would upset them far around it.
DEVIATION_FLOOR = 3e-3  # is added to a relative deviation before its logarithm
LARGEST_DEVIATION = 3.0  # relative to the colour
GREY_WITHIN = 5e-3  # Where compressed channels differ by less, the outputs for them are drawn together.

# Detail is a pixel's difference from its 3x3 mean, in these units. The refiner shares the normal's.
COLOR_DETAIL, ALBEDO_DETAIL, NORMAL_DETAIL = 0.02, 0.01, 0.02
LARGEST_LOG_DEVIATION = 1.0  # that the gauge may estimate

# The refiner's features. Its unit is the relative deviation in the 7x7 window around a pixel.
SMALLEST_UNIT = 1e-4
UNIT_FLOOR = 1e-3  # is added to the unit before the logarithm that is a feature, and before it divides a distance
ALBEDO_FLOOR = 0.03  # is added to an albedo before its logarithm, and before one is divided by another
TEXTURE_FLOOR = 3e-3  # is added to the unit of texture
FAINT_TEXTURE = 0.25  # Where the albedo has less, the image's agreement with it counts for less.
LOCAL_FLOOR = 1e-4  # is added to the window's deviation, which is the unit of lost light

# The refiner's tail.
PART = 12  # outputs for the pixel itself, and as many for each predicted kernel
LIKENESS = 5  # the last of the pixel's own, which are alike in pixels that may be averaged
LARGEST_LOG_STRICTNESS = 6.0  # of a factor by which a tap's distance from the centre lowers its weight's logarithm
TAP_UNIT_FLOOR = 1e-4  # is added to the unit, which scales each tap's weight
LARGEST_LOG_TAP = 12.0  # of a tap's weight, where the centre's is 1
BRIGHTEST_TAP = 8.0  # times a pixel's first estimate plus its window's deviation, so that no lamp can flood it
LARGEST_STEP = 4.0  # of the correction, away from zero and in compressed units
OWN_LEEWAY, LOCAL_LEEWAY = 32.0, 3.0  # A pixel moves by at most these many of its own and its window's deviations.
LAMP, LAMP_NOISE, LAMP_LEEWAY = 100.0, 0.3, 2.0  # One brighter, with less relative noise well measured, by so many.
LARGEST_LOG_DOUBT = 6.0  # of the doubt, over the window's relative deviation

MACROS = tuple((name, value) for name, value in dict(globals()).items() if name.isupper())
