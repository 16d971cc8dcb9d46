// What the gauge and the refiner both compute of a pixel, under the names of training/networks.py.
//
// These use the card's fast logarithm, exponential, root and quotient: their errors are far below a half's rounding.
#pragma once
#include "common/pixel.cuh"

constexpr float NINTH = 1.0f / 9, SMALLEST_FLOAT = 1.17549435e-38f;

template <typename Function>
__device__ inline float3 each(float3 v, Function function) {
    return {function(v.x), function(v.y), function(v.z)};
}

__device__ inline float3 operator+(float3 a, float b) { return a + splat(b); }
__device__ inline float3 operator-(float3 a, float b) { return a - splat(b); }
__device__ inline float3 quotient(float3 a, float3 b) { return a * each(b, [](float v) { return reciprocal(v); }); }
__device__ inline float least(float3 v) { return fminf(fminf(v.x, v.y), v.z); }
__device__ inline float3 log3(float3 v) { return each(v, [](float value) { return __logf(value); }); }
__device__ inline float sigmoid(float value) { return reciprocal(1 + __expf(-value)); }

// a b + c. Left to itself, a compiler may fuse these in one channel and not in another, and grey would not stay grey.
__device__ inline float3 multiply_add(float3 a, float b, float3 c) {
    return {fmaf(a.x, b, c.x), fmaf(a.y, b, c.y), fmaf(a.z, b, c.z)};
}

// Zero for a negative value.
__device__ inline float root(float value) { return value < SMALLEST_FLOAT ? 0.0f : value * rsqrtf(value); }

__device__ inline float squash(float value) {  // asinh
    const float radicand = square(value) + 1;
    return copysignf(__logf(fabsf(value) + radicand * rsqrtf(radicand)), value);
}

__device__ inline float3 squash(float3 v, float unit) {
    return each(v * reciprocal(unit), [](float value) { return squash(value); });
}

__device__ inline float3 compress(float3 color) {
    return each(color, [](float value) { return copysignf(__logf(1 + fabsf(value) * (1 / KNEE)), value); });
}

__device__ inline float3 brightness(float3 compressed) {
    return clip3(compressed, -LARGEST_COMPRESSED, LARGEST_COMPRESSED) * 0.5f - 1;
}

// `total` is the sum of the 3x3 values around `own`.
__device__ inline float3 detail(float3 own, float3 total, float unit) { return squash(own - total * NINTH, unit); }

__device__ inline float3 pair_products(float3 v) { return {v.y * v.z, v.x * v.z, v.x * v.y}; }

__device__ inline float3 relative_to(float3 color, float3 deviation) {
    return lesser(quotient(deviation, absolute(color) + KNEE), splat(LARGEST_DEVIATION));
}

__device__ inline float3 as_grey_as(float3 color, float3 outputs) {
    const float3 compressed = compress(color);
    const float mean = average(outputs), spread = largest(compressed) - least(compressed);
    return (outputs - mean) * square(fminf(spread * (1 / GREY_WITHIN), 1.0f)) + mean;
}

// A pixel's covariance, as bcdpy/core/level.py orders it.
struct Noise {
    float3 variance, mixed;

    __device__ float3 deviation() const { return each(variance, [](float value) { return root(value); }); }

    __device__ float3 decorrelation() const {
        const auto of_pair = [](float covariance, float product) {
            return product < SMALLEST_FLOAT ? 1.0f : 1 - clip(covariance * reciprocal(product), -1, 1);
        };
        const float3 pairs = pair_products(deviation());
        return {of_pair(mixed.x, pairs.x), of_pair(mixed.y, pairs.y), of_pair(mixed.z, pairs.z)};
    }
};

__device__ inline Noise load_noise(const float2* noise, Index pixel) {
    const float2 a = __ldg(noise + 3 * pixel), b = __ldg(noise + 3 * pixel + 1), c = __ldg(noise + 3 * pixel + 2);
    return {{a.x, a.y, b.x}, {b.y, c.x, c.y}};
}

__device__ inline void store_noise(float2* noise, Index pixel, Noise value) {
    noise[3 * pixel] = {value.variance.x, value.variance.y};
    noise[3 * pixel + 1] = {value.variance.z, value.mixed.x};
    noise[3 * pixel + 2] = {value.mixed.y, value.mixed.z};
}

// A pixel's guides. Each one's w is its summed noise.
struct Guides {
    float4 given_albedo, given_normal;

    __device__ float3 albedo() const { return clip3(xyz(given_albedo), 0, 1); }
    __device__ float3 normal() const { return clip3(xyz(given_normal), -1, 1); }

    __device__ float2 log_deviations() const {
        const auto of = [](float4 guide) { return __logf(fminf(root(guide.w), LARGEST_DEVIATION) + DEVIATION_FLOOR); };
        return {of(given_albedo), of(given_normal)};
    }
};

__device__ inline Guides load_guides(const float4* guides, Index pixel) {
    return {__ldg(guides + 2 * pixel), __ldg(guides + 2 * pixel + 1)};
}

// What the features need of a pixel's neighbours. The refiner keeps the albedo's logarithm.
struct alignas(16) Looks {
    float3 compressed, albedo, normal;

    __device__ void operator+=(const Looks& other) {
        compressed += other.compressed, albedo += other.albedo, normal += other.normal;
    }
};
