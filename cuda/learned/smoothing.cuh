// One of the refiner's predicted kernels. refiner.cu describes the arrays.
#pragma once
#include "learned/formulas.cuh"
#include "learned/sums.cuh"

__device__ inline float unit_of(float local_relative) { return fmaxf(local_relative, SMALLEST_UNIT); }

__device__ inline uint2 pack_four(float3 v, float w) { return {pack_halves(v.x, v.y), pack_halves(v.z, w)}; }

__device__ inline float4 unpack_four(uint2 halves) {
    const float2 low = unpack_halves(halves.x), high = unpack_halves(halves.y);
    return {low.x, low.y, high.x, high.y};
}

// An albedo is kept in steps of this, since a strict kernel would magnify a half's rounding to percents.
constexpr unsigned ALBEDO_STEPS = 0xffff;

__device__ inline uint2 pack_albedo(float3 albedo, float w) {
    const auto steps = [](float value) { return unsigned(value * ALBEDO_STEPS + 0.5f); };
    return {steps(albedo.x) | steps(albedo.y) << 16, steps(albedo.z) | pack_halves(0, w)};
}

__device__ inline float3 albedo_of(uint4 surface) {
    const float3 steps = {float(surface.x & ALBEDO_STEPS), float(surface.x >> 16), float(surface.y & ALBEDO_STEPS)};
    return steps * (1.0f / ALBEDO_STEPS) + ALBEDO_FLOOR;
}

// What a kernel reads of a pixel.
struct Tap {
    float3 value, albedo;
    Channels surface;  // The last are its likeness.

    __device__ Tap(float4 estimate, uint4 bits) : value(xyz(estimate)), albedo(albedo_of(bits)), surface(unpack(bits)) {}

    // In brightness, which the caller divides by the unit, in albedo, and in likeness.
    __device__ float3 distances(const Tap& other) const {
        const float own = average(value), its = average(other.value);
        float unlike = 0;
#pragma unroll
        for (int i = PLANE - LIKENESS; i < PLANE; ++i) unlike += square(other.surface.of[i] - surface.of[i]);
        return {fabsf(its - own) * reciprocal(fabsf(its) + fabsf(own) + KNEE),
                sum(absolute(other.albedo - albedo)) * reciprocal(sum(other.albedo + albedo)), unlike};
    }
};

// One pixel of the padded image, through the predicted kernel of that level, whose taps are `step` apart.
__device__ inline float3 smoothed(int x, int y, int width, int height, int level, int step, const float4* estimate,
                                  const uint4* surface, const uint2* kernel, float4 bound) {
    constexpr int CENTRE = 4;
    const Index pixels = Index(height) * width;
    const uint2* quads = kernel + at(x, y, width);
    const uint2 before = __ldg(quads), after = __ldg(quads + pixels);
    const Channels logits = unpack({before.x, before.y, after.x, after.y});
    const float4 manner = unpack_four(__ldg(quads + 2 * pixels));  // the carry, and the strictness for each distance
    const auto strict = [](float output) { return __expf(fminf(2 * output - 2, LARGEST_LOG_STRICTNESS)); };
    const float unit = unit_of(bound.w), offset = __logf(unit + TAP_UNIT_FLOOR) - 4 - level;
    const float3 strictness = {strict(manner.y) * reciprocal(unit + UNIT_FLOOR), strict(manner.z), strict(manner.w)};

    const auto limited = [&](float3 value) { return lesser(greater(value, xyz(bound) * -1), xyz(bound)); };
    const auto read = [&](Index pixel) { return Tap(__ldg(estimate + pixel), __ldg(surface + pixel)); };
    const Tap own = read(at(x, y, width));
    float3 plain = own.value, carried = plain;
    float weights = 1;
#pragma unroll
    for (int i = 0; i < PLANE; ++i) {
        const int place = i + (i >= CENTRE), across = (place % 3 - 1) * step, down = (place / 3 - 1) * step;
        const Tap tap = read(at(clamp(x + across, width), clamp(y + down, height), width));
        const float logit = 3 * logits.of[i] + offset - dot(strictness, own.distances(tap));
        const float weight = __expf(fminf(logit, LARGEST_LOG_TAP));
        plain = multiply_add(limited(tap.value), weight, plain), weights += weight;
        carried = multiply_add(limited(tap.value * quotient(own.albedo, tap.albedo)), weight, carried);
    }
    const float3 mean = plain * reciprocal(weights);
    return multiply_add(as_grey_as(mean, (carried - plain) * reciprocal(weights)), sigmoid(2 * manner.x), mean);
}
