// Makes each split of passes add up to the beauty again. bcdpy/pipeline/cpu/balance.py describes the steps.
#include "common/pixel.cuh"

// As in bcdpy/pipeline/gpu/balance.py. A part with no deviation must stay as it is.
struct Part {
    float* image;
    const float* deviation;
    Index stride, sign;  // The first is in floats, from one pixel to the next.
};

__device__ float share(float part, float whole) { return whole > 0 ? part / whole : 0.0f; }

// One channel of one pixel, in any part.
struct Place {
    Index pixel;
    int channel;
    float exposure;

    __device__ float& value(const Part& part) const { return part.image[pixel * part.stride + channel]; }
    __device__ float signed_value(const Part& part) const { return part.sign > 0 ? value(part) : -value(part); }
    __device__ float error(const Part& part) const {
        return fminf(fabsf(value(part)) * exposure, LARGEST_PART) * part.deviation[pixel];
    }
};

// The parts of one split, as they are when it is made.
struct Sum {
    const Part *first, *end;
    Place at;
    float fixed = 0, rising = 0, falling = 0, error = 0;  // The middle two are the free parts' sizes, by their signs.

    __device__ Sum(const Part* parts, const int* bounds, Place at)
        : first(parts + bounds[0]), end(parts + bounds[1]), at(at) {
        for (const Part* part = first; part < end; ++part) {
            const float value = at.signed_value(*part);
            (!part->deviation ? fixed : value < 0 ? falling : rising) += part->deviation ? fabsf(value) : value;
            if (part->deviation) error += at.error(*part);
        }
    }

    __device__ float total() const { return fixed + (rising - falling); }

    __device__ float gap(float image) const { return isfinite(image - total()) ? image - total() : 0.0f; }

    __device__ float nearest(float image) const {
        return (image > fixed && !(rising > 0)) || (image < fixed && !(falling > 0)) ? fixed : image;
    }

    __device__ void move_by_errors(float image) const {
        for (const Part* part = first; part < end; ++part) {
            if (!part->deviation) continue;
            const float limit = fabsf(at.value(*part)) / 2;
            at.value(*part) += clip(share(at.error(*part), error) * gap(image), -limit, limit) * part->sign;
        }
    }

    __device__ void move_by_sizes(float image) const {
        if (gap(image) == 0) return;
        const float way = gap(image) > 0 ? 1 : -1, all_help = way > 0 ? rising : falling, size = rising + falling;
        const float shrink = fminf(share(fabsf(gap(image)), size), 1.0f);
        const float rest = gap(image) + way * shrink * (2 * all_help - size);
        for (const Part* part = first; part < end; ++part) {
            if (!part->deviation) continue;
            const float help = fmaxf(at.signed_value(*part) * way, 0.0f);
            at.value(*part) = at.value(*part) * (1 - shrink) + share(help, all_help) * rest * part->sign;
        }
    }
};

// One thread owns one value of a row. The beauty is the first part, and split i goes from bounds[i] to bounds[i + 1].
extern "C" __global__ void balance(int length, int height, const Part* parts, const int* bounds, int splits,
                                   float exposure) {
    const Pixel own = own_pixel(length, height);
    if (!own.inside) return;
    const Place place = {at(own.x / 3, own.y, length / 3), own.x % 3, exposure};
    const auto split = [&](int i) { return Sum(parts, bounds + i, place); };

    float image = place.value(parts[0]), error = place.error(parts[0]);
    for (int i = 0; i < splits; ++i) {
        const Sum sum = split(i);
        const float trust = share(error, error + sum.error);
        if (trust > 0) image += trust * (sum.total() - image);
        error = trust * sum.error;
    }
    for (int i = 0; i < splits; ++i) image = split(i).nearest(image);
    for (int i = 0; i < splits; ++i) {
        split(i).move_by_errors(image);
        split(i).move_by_sizes(image);
    }
    place.value(parts[0]) = image;
}
