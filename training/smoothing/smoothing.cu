// One of the predicted kernels of `smooth` in networks.py, and its gradient. Arrays are (N, channels, H, W).
#include "../native/vectors.cuh"

constexpr int TAPS = 8, CARRY = TAPS, STRICTNESS = CARRY + 1;  // a kernel's outputs
constexpr int UNIT = 0, LIMIT = 1, SURFACE = 4, FIXED = 7;     // the planes that need no gradient
constexpr float LARGEST_LOGIT = 12, LARGEST_LOG_STRICTNESS = 6;

#ifdef __CUDACC__
FN void accumulate(float* total, float value) { atomicAdd(total, value); }
#else
FN void accumulate(float* total, float value) { *total += value; }
#endif

struct Inputs { const float *image, *kernels, *likeness, *fixed; int level, step, width, height; };
struct Gradients { const float* given; float *image, *kernels, *likeness; };
struct Place { int x, y, image; };

FN long at(const Inputs& in, Place p, int channels, int channel) {
    return ((long(p.image) * channels + channel) * in.height + p.y) * in.width + p.x;
}
FN V read(const Inputs& in, const float* array, Place p, int channels, int first) {
    return {array[at(in, p, channels, first)], array[at(in, p, channels, first + 1)], array[at(in, p, channels, first + 2)]};
}
FN void add(const Inputs& in, float* image, Place p, V value) {
    for (int c = 0; c < 3; c++) accumulate(image + at(in, p, 3, c), c == 0 ? value.x : c == 1 ? value.y : value.z);
}
FN long output_at(const Inputs& in, Place p, int output) { return at(in, p, KERNELS * PART, in.level * PART + output); }
FN float likeness_at(const Inputs& in, Place p, int i) { return in.likeness[at(in, p, LIKENESS, i)]; }

FN int within(int i, int size) { return i < 0 ? 0 : i < size ? i : size - 1; }
FN V absolute(V a) { return greater(a, a * -1); }
FN V limited(V a, V limit) { return lesser(greater(a, limit * -1), limit); }
FN V at_most(V a, V most) { return {float(a.x <= most.x), float(a.y <= most.y), float(a.z <= most.z)}; }
FN float compress(float value) { return copysignf(logf(1 + fabsf(value) / KNEE), value); }
FN V drawn_together(V a, float share) { return grey(sum(a) / 3) * (1 - share) + a * share; }

struct Centre { Place place; V value, surface, limit, log_strictness, strictness; float unit, carry; };

FN Centre centre_at(const Inputs& in, Place p) {
    V logs = read(in, in.kernels, p, KERNELS * PART, in.level * PART + STRICTNESS) * 2 - grey(2);
    V held = lesser(logs, grey(LARGEST_LOG_STRICTNESS));
    return {p, read(in, in.image, p, 3, 0), read(in, in.fixed, p, FIXED, SURFACE), read(in, in.fixed, p, FIXED, LIMIT),
            logs, {expf(held.x), expf(held.y), expf(held.z)},
            in.fixed[at(in, p, FIXED, UNIT)], 1 / (1 + expf(-2 * in.kernels[output_at(in, p, CARRY)]))};
}

struct Tap { Place place; V value, ratio, plain, change, distances; float logit, weight; };

FN Tap tap_at(const Inputs& in, const Centre& own, int index) {
    int spot = index + (index >= TAPS / 2), x = own.place.x + (spot % 3 - 1) * in.step, y = own.place.y + (spot / 3 - 1) * in.step;
    Place p = {within(x, in.width), within(y, in.height), own.place.image};
    V value = read(in, in.image, p, 3, 0), surface = read(in, in.fixed, p, FIXED, SURFACE), ratio = own.surface * inverse(surface);
    float ours = sum(own.value) / 3, its = sum(value) / 3;
    V distances = {fabsf(its - ours) / ((fabsf(its) + fabsf(ours) + KNEE) * (own.unit + 1e-3f)),
                   sum(absolute(surface - own.surface)) / sum(surface + own.surface), 0};
    for (int i = 0; i < LIKENESS; i++) {
        float apart = likeness_at(in, p, i) - likeness_at(in, own.place, i);
        distances.z += apart * apart;
    }
    float logit = 3 * in.kernels[output_at(in, own.place, index)] - 4 - in.level + logf(own.unit + 1e-4f);
    logit -= dot(own.strictness, distances);
    V plain = limited(value, own.limit), change = limited(value * ratio, own.limit) - plain;
    return {p, value, ratio, plain, change, distances, logit, expf(fminf(logit, LARGEST_LOGIT))};
}

// The weighted means of the plain taps and of what carrying them changes. `tint` is the share of `as_grey_as`.
struct Means { V plain, change; float total, tint; };

FN Means means_at(const Inputs& in, const Centre& own) {
    Means m = {own.value, grey(0), 1, 0};
#pragma unroll
    for (int index = 0; index < TAPS; index++) {
        Tap tap = tap_at(in, own, index);
        m.plain = m.plain + tap.plain * tap.weight, m.change = m.change + tap.change * tap.weight, m.total += tap.weight;
    }
    V plain = m.plain * (1 / m.total);
    float spread = fminf((compress(largest(plain)) - compress(least(plain))) / GREY_WITHIN, 1);
    return {plain, m.change * (1 / m.total), m.total, spread * spread};
}

FN void forward_at(const Inputs& in, Place p, float* out) {
    Centre own = centre_at(in, p);
    Means m = means_at(in, own);
    V result = m.plain + drawn_together(m.change, m.tint) * own.carry;
    out[at(in, p, 3, 0)] = result.x, out[at(in, p, 3, 1)] = result.y, out[at(in, p, 3, 2)] = result.z;
}

// Sets the gradient of this kernel's outputs, and adds to those of the image and the likeness.
FN void backward_at(const Inputs& in, Place p, const Gradients& of) {
    Centre own = centre_at(in, p);
    Means m = means_at(in, own);
    V of_plain = read(in, of.given, p, 3, 0), of_change = drawn_together(of_plain, m.tint) * own.carry;
    of.kernels[output_at(in, p, CARRY)] = 2 * (1 - own.carry) * dot(of_change, m.change);
    add(in, of.image, p, of_plain * (1 / m.total));

    V of_strictness = grey(0);
    float of_likeness[LIKENESS] = {};
#pragma unroll 1
    for (int index = 0; index < TAPS; index++) {
        Tap tap = tap_at(in, own, index);
        float share = tap.weight / m.total, pull = dot(of_plain, tap.plain - m.plain) + dot(of_change, tap.change - m.change);
        float of_logit = share * pull * (tap.logit <= LARGEST_LOGIT);
        of.kernels[output_at(in, p, index)] = 3 * of_logit;
        of_strictness = of_strictness - tap.distances * of_logit;
        V plainly = (of_plain - of_change) * at_most(absolute(tap.value), own.limit);
        V carried = of_change * tap.ratio * at_most(absolute(tap.value * tap.ratio), own.limit);
        add(in, of.image, tap.place, (plainly + carried) * share);
        for (int i = 0; i < LIKENESS; i++) {
            float toward = 2 * own.strictness.z * of_logit * (likeness_at(in, tap.place, i) - likeness_at(in, p, i));
            accumulate(of.likeness + at(in, tap.place, LIKENESS, i), -toward);
            of_likeness[i] += toward;
        }
    }
    for (int i = 0; i < LIKENESS; i++) accumulate(of.likeness + at(in, p, LIKENESS, i), of_likeness[i]);
    of_strictness = of_strictness * own.strictness * at_most(own.log_strictness, grey(LARGEST_LOG_STRICTNESS)) * 2;
    for (int i = 0; i < 3; i++) of.kernels[output_at(in, p, STRICTNESS + i)] = dot(of_strictness, axis(i));
}

#ifdef __CUDACC__
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
#define EACH_PLACE(p) Place p = {int(blockIdx.x * blockDim.x + threadIdx.x), int(blockIdx.y * blockDim.y + threadIdx.y), int(blockIdx.z)};
#else
#define KERNEL(name, ...) extern "C" void name(__VA_ARGS__, int count)
#define EACH_PLACE(p) \
    for (Place p = {}; p.image < count; p.image++) \
        for (p.y = 0; p.y < height; p.y++) \
            for (p.x = 0; p.x < width; p.x++)
#endif

KERNEL(forward, const float* image, const float* kernels, const float* likeness, const float* fixed, float* out,
       int level, int step, int width, int height) {
    EACH_PLACE(p) forward_at({image, kernels, likeness, fixed, level, step, width, height}, p, out);
}

KERNEL(backward, const float* image, const float* kernels, const float* likeness, const float* fixed, const float* given,
       float* of_image, float* of_kernels, float* of_likeness, int level, int step, int width, int height) {
    Gradients of = {given, of_image, of_kernels, of_likeness};
    EACH_PLACE(p) backward_at({image, kernels, likeness, fixed, level, step, width, height}, p, of);
}
