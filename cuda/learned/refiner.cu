// The two ends of the refiner and of preview. training/networks.py defines them, with the scales and shifts that centre
// each feature and output. The macros come from bcdpy/learned/constants.py and gpu/patches.py.
//
// These pass between the kernels, for each pixel of the padded image:
//   bounds       the brightest that a tap may be in each channel, and as w the window's relative deviation
//   leeway       how far the pixel may move from its input
//   estimate     the image so far, with an unused w
//   surface      the albedo in three 16-bit integers, and the likeness in five halves
//   kernels      (KERNELS, PART_QUADS, height, width) of four halves: the outputs for each predicted kernel
//   correction   four halves: the shift of each channel, and the logit of the doubt
#include "learned/patch.cuh"
#include "learned/smoothing.cuh"

constexpr int TEXTURE = 16;  // where `refiner_features` puts it
enum Output { SHIFT = 0, GATE = 3, TEXTURE_GAIN, DOUBT, MIX, FIRST_LIKENESS };  // of the pixel's own part
constexpr int QUAD = 4, PART_QUADS = PART / QUAD, GROUPS = (1 + KERNELS) * PART / PLANE;
static_assert(FIRST_LIKENESS == PLANE - 1 && LIKENESS == 1 + QUAD && PLANE == 2 * QUAD);

// On one multiprocessor. It holds the features to 64 registers, and lets the last layer load all its inputs at once.
constexpr int BLOCKS_AT_ONCE = 4;

// What is averaged over a pixel's 7x7 window: 3x3 boxes of 3x3 pixels, two pixels apart.
struct alignas(16) Spread {
    float variance, relative_variance, lost_light;

    __device__ void operator+=(const Spread& other) {
        variance += other.variance, relative_variance += other.relative_variance, lost_light += other.lost_light;
    }
};

__device__ inline Spread spread_of(float3 color, float3 first, Noise noise) {
    const float3 deviation = noise.deviation(), relative = relative_to(first, deviation);
    return {average(deviation * deviation), average(relative * relative), average(color - first)};
}

// A block owns a patch, and a thread one pixel.
extern "C" __global__ void __launch_bounds__(FEATURE_THREADS, BLOCKS_AT_ONCE)
    refiner_features(int width, int height, int left, int top, const float* __restrict__ color, const float2* noise,
                     const float4* guides, const float* __restrict__ batches, const float* __restrict__ first,
                     unsigned* features, float4* bounds, float* leeway) {
    __shared__ Surroundings<Spread, 3> spreads;
    __shared__ Surroundings<Spread, 2> boxes;
    __shared__ Surroundings<Looks, 1> looks;
    const Image image = {width, height, left, top};
    spreads.fill([&](int x, int y) {
        const Index pixel = image.source(x, y);
        return spread_of(load3(color + 3 * pixel), load3(first + 3 * pixel), load_noise(noise, pixel));
    });
    looks.fill([&](int x, int y) {
        const Index pixel = image.source(x, y);
        const Guides guide = load_guides(guides, pixel);
        return Looks{compress(load3(first + 3 * pixel)), log3(guide.albedo() + ALBEDO_FLOOR), guide.normal()};
    });

    const Place place(own_warp());
    const Index source = image.source(place.x, place.y);
    const float3 input = load3(color + 3 * source), magnitude = absolute(load3(first + 3 * source));
    const float3 deviation = load_noise(noise, source).deviation();
    const Guides guide = load_guides(guides, source);
    const float count = batches[source];
    __syncthreads();
    boxes.fill([&](int x, int y) { return spreads.total(x, y); });
    __syncthreads();

    const Spread window = boxes.total(place.x, place.y, 2);
    const Looks own = looks(place.x, place.y), total = looks.total(place.x, place.y);
    const float local = root(window.variance) * NINTH, local_relative = root(window.relative_variance) * NINTH;
    const float unit = unit_of(local_relative), lost_light = window.lost_light * NINTH * NINTH;
    const float3 relative = relative_to(magnitude, deviation);
    const float3 removed = squash(compress(input) - own.compressed, unit);
    const float3 kept = detail(own.compressed, total.compressed, unit / 2);
    const float3 texture = detail(own.albedo, total.albedo, unit + TEXTURE_FLOOR);
    const float agreement = average((removed * 2 + kept - texture) * texture);
    const float2 of_guides = guide.log_deviations();

    FeatureWriter writer(features, place);
    writer.put(brightness(own.compressed));
    writer.put(removed);
    writer.put(kept);
    writer.put(squash(relative, unit) - 0.7f);
    writer.put(0.5f * __logf(unit + UNIT_FLOOR) + 1);
    writer.put(guide.albedo() * 2 - 1);
    writer.put(texture);
    writer.put(own.normal);
    writer.put(float2{0.3f * of_guides.x + 1.3f, 0.3f * of_guides.y + 1.3f});
    writer.put(average(absolute(detail(own.normal, total.normal, NORMAL_DETAIL))) - 0.5f);
    writer.put(2 * rsqrtf(count) - 1);
    writer.put(agreement * reciprocal(root(average(texture * texture)) + FAINT_TEXTURE));
    writer.put(squash(4 * lost_light * reciprocal(local + LOCAL_FLOOR)));

    bounds[place.pixel()] = with_w((magnitude + (local + KNEE)) * BRIGHTEST_TAP, local_relative);
    const float light = root(average(input * input)), doubt = root(average(deviation * deviation));
    const bool is_lamp = light > LAMP && doubt < LAMP_NOISE * light && count >= WELL_MEASURED;
    leeway[place.pixel()] = is_lamp ? LAMP_LEEWAY * doubt : OWN_LEEWAY * doubt + LOCAL_LEEWAY * local;
}

// The last layer, and the mixing of the input into the first estimate. A block owns a patch, and a thread two pixels.
extern "C" __global__ void __launch_bounds__(LAST_THREADS, BLOCKS_AT_ONCE)
    predict_and_mix(int width, int height, int left, int top, const unsigned* hidden, const unsigned* features,
                    const uint4* weights, const float2* bias, const float* __restrict__ color,
                    const float4* guides, const float* __restrict__ first, float4* __restrict__ estimate,
                    uint4* __restrict__ surface, uint2* __restrict__ correction, uint2* __restrict__ kernels) {
    const Image image = {width, height, left, top};
    const LastLayer layer(hidden, features);
    const Index pixels = padded_cells() * CELL_PIXELS;
    const Sums sums = layer.outputs(weights, bias, 0);
    uint2 tints[SIDES];
#pragma unroll
    for (int side = 0; side < SIDES; ++side) {
        const Channels outputs = sums.channels(side);
        const Place place = LastLayer::place(side);
        const Index source = image.source(place.x, place.y);
        const float3 start = load3(first + 3 * source), input = load3(color + 3 * source);
        estimate[place.pixel()] = with_w(multiply_add(input - start, sigmoid(2 * outputs.of[MIX] - 3), start), 0);
        tints[side] = pack_albedo(load_guides(guides, source).albedo(), outputs.of[FIRST_LIKENESS]);

        const auto texture = [&](int channel) { return layer.feature(side, TEXTURE + channel); };
        const float3 shift = load3(outputs.of + SHIFT) * (2 * sigmoid(2 * outputs.of[GATE])) +
                             float3{texture(0), texture(1), texture(2)} * outputs.of[TEXTURE_GAIN];
        correction[place.pixel()] = pack_four(shift, outputs.of[DOUBT]);
    }
#pragma unroll 1
    for (int group = 1; group < GROUPS; ++group) {
        const Sums outputs = layer.outputs(weights, bias, group);
        const int quad = 2 * group - PART_QUADS;  // The one before the kernels' is the rest of the likeness.
#pragma unroll
        for (int side = 0; side < SIDES; ++side) {
            const Index pixel = LastLayer::place(side).pixel();
            const uint4 halves = pack(outputs.channels(side));
            if (quad < 0) surface[pixel] = {tints[side].x, tints[side].y, halves.x, halves.y};
            else kernels[quad * pixels + pixel] = {halves.x, halves.y};
            kernels[(quad + 1) * pixels + pixel] = {halves.z, halves.w};
        }
    }
}

// Any kernel but the widest. A thread owns one pixel of the padded image.
extern "C" __global__ void smooth(int width, int height, int level, int step, const float4* estimate,
                                  const uint4* surface, const uint2* kernel, const float4* bounds, float4* out) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const float4 bound = bounds[pixel.index];
    const float3 value = smoothed(pixel.x, pixel.y, width, height, level, step, estimate, surface, kernel, bound);
    out[pixel.index] = with_w(value, 0);
}

// The colour moved by a step in compressed units, with the slope that compression has there.
__device__ inline float brighten(float color, float step) {
    const float sign = color < 0 ? -1.0f : 1.0f;
    return fmaf(sign * (fabsf(color) + KNEE), __expf(fminf(sign * step, LARGEST_STEP)) - 1, color);
}

// A channel stays negative only if one of the 3x3 inputs around it is.
__device__ inline float3 without_new_negatives(float3 value, const float* color, Pixel pixel, int width, int height) {
    if (least(value) >= 0) return value;
    float3 darkest = splat(0);
#pragma unroll 1
    for (int i = 0; i < 9; ++i) {
        const Index near = at(clamp(pixel.x + i % 3 - 1, width), clamp(pixel.y + i / 3 - 1, height), width);
        darkest = lesser(darkest, load3(color + 3 * near));
    }
    const auto kept = [](float own, float around) { return around < 0 ? own : fmaxf(own, 0.0f); };
    return {kept(value.x, darkest.x), kept(value.y, darkest.y), kept(value.z, darkest.z)};
}

// The widest kernel, the correction and the limits. A thread owns one pixel of the image itself.
extern "C" __global__ void smooth_and_correct(int width, int height, int left, int top, int outer_width,
                                              int outer_height, int step, const float4* estimate, const uint4* surface,
                                              const uint2* kernel, const float4* bounds, const uint2* correction,
                                              const float* leeway, const float* color, float* image, float* doubt) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const int x = left + pixel.x, y = top + pixel.y;
    const Index padded = at(x, y, outer_width);
    const float4 bound = bounds[padded], shift = unpack_four(correction[padded]);
    const float3 input = load3(color + 3 * pixel.index);
    const float reach = leeway[padded];

    float3 value = smoothed(x, y, outer_width, outer_height, KERNELS - 1, step, estimate, surface, kernel, bound);
    const float3 change = as_grey_as(value, xyz(shift)) * (0.25f * unit_of(bound.w));
    value = {brighten(value.x, change.x), brighten(value.y, change.y), brighten(value.z, change.z)};
    value = without_new_negatives(value, color, pixel, width, height);

    // Arithmetic would flush a denormal input, and drop the sign of a zero.
    store3(image + 3 * pixel.index, reach > 0 ? lesser(greater(value, input - reach), input + reach) : input);
    doubt[pixel.index] = __expf(fminf(2 * shift.w - 4, LARGEST_LOG_DOUBT)) * bound.w;
}
