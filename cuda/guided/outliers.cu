// Takes rare bright samples out of a pixel's colour. One thread owns one pixel.
// bcdpy/guided/cpu/outliers.py describes each stage, and tuning.py and constants.py have the macros.
#include "common/pixel.cuh"

// The block first shares the deviations that its pixels' neighbourhoods need.
extern "C" __global__ void tame_fireflies(int width, int height, const float* color, const float* noise, float ceiling,
                                          float* held, float2* held_noise, float4* aside) {
    constexpr int ROWS = PIXEL_BLOCK_Y + 2 * FIREFLY_RADIUS, COLUMNS = PIXEL_BLOCK_X + 2 * FIREFLY_RADIUS;
    __shared__ float sigma[ROWS][COLUMNS];
    for (int i = threadIdx.y * PIXEL_BLOCK_X + threadIdx.x; i < ROWS * COLUMNS; i += PIXEL_BLOCK_X * PIXEL_BLOCK_Y) {
        const int x = mirror(blockIdx.x * PIXEL_BLOCK_X + i % COLUMNS - FIREFLY_RADIUS, width);
        const int y = mirror(blockIdx.y * PIXEL_BLOCK_Y + i / COLUMNS - FIREFLY_RADIUS, height);
        sigma[i / COLUMNS][i % COLUMNS] = sqrtf(sum(load3(noise + 6 * at(x, y, width))) + TINY);
    }
    __syncthreads();
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;

    float around = 0, keep = 1;
#pragma unroll
    for (int i = 0; i < FIREFLY_SIDE * FIREFLY_SIDE; ++i)
        if (i != FIREFLY_NEIGHBOURS / 2)
            around +=
                sigma[threadIdx.y + i / FIREFLY_SIDE][threadIdx.x + i % FIREFLY_SIDE] * (1.0f / FIREFLY_NEIGHBOURS);
    const float own = sigma[threadIdx.y + FIREFLY_RADIUS][threadIdx.x + FIREFLY_RADIUS];
    const float3 original = load3(color + 3 * pixel.index);
    float3 value = original;
    if (own > FIREFLY_EXCESS * around) {  // Otherwise the median cannot matter.
        const float3 median = median3x3(color, pixel.x, pixel.y, width, height), step = value - median;
        if (dot(step, step) < FIREFLY_SIGNIFICANCE * square(own)) {
            const float usual = around + FIREFLY_RELATIVE_FLOOR * fabsf(average(median)) + FIREFLY_FLOOR;
            keep = fminf(FIREFLY_EXCESS * usual / own, 1.0f);
            value = median + step * keep;
        }
    }
    const float peak = largest(absolute(value)), share = peak > ceiling ? ceiling / peak : 1.0f;
    store3(held + 3 * pixel.index, value * share);
    aside[pixel.index] = with_w(value * (1 - share), sum(original - value));
    for (int i = 0; i < 3; ++i) {
        const float2 pair = reinterpret_cast<const float2*>(noise)[3 * pixel.index + i];
        held_noise[3 * pixel.index + i] = {pair.x * square(keep * share), pair.y * square(keep * share)};
    }
}

// `v`, with its sign flipped where `like` is negative.
__device__ float3 signed_like(float3 v, float3 like) {
    return {like.x < 0 ? -v.x : v.x, like.y < 0 ? -v.y : v.y, like.z < 0 ? -v.z : v.z};
}

// What a pixel loses as it is drawn toward the pilot.
__device__ float3 shrinkage(const float* color, const float* noise, float4 pilot, Index index) {
    const float own = SHRINK_RATE * sum(load3(noise + 6 * index));
    return (load3(color + 3 * index) - xyz(pilot)) * (own / (own + pilot.w + VARIANCE_FLOOR));
}

extern "C" __global__ void measure_shrinking(int width, int height, const float* color, const float* noise,
                                             const float4* pilot, float2* pairs) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const float4 target = pilot[pixel.index];
    const float lost = sum(signed_like(shrinkage(color, noise, target, pixel.index), xyz(target)));
    const float weight = 1 / (1 + SHRINK_DOUBT * sqrtf(target.w));
    pairs[pixel.index] = {weight * lost, weight * (sum(absolute(xyz(target))) + SHRINK_DARK)};
}

extern "C" __global__ void shrink(int width, int height, const float* color, const float* noise, const float4* pilot,
                                  const float* lost, float* out) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index i = pixel.index;
    store3(out + 3 * i, load3(color + 3 * i) - shrinkage(color, noise, pilot[i], i) + xyz(pilot[i]) * lost[i]);
}
