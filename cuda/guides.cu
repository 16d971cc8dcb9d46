// Takes the sampling noise out of albedo and normal. One thread owns one pixel.
// bcdpy/cpu/guides.py describes each stage, and the macros come from bcdpy/tuning.py.
#include "pixel.cuh"

// Each pair of neighbours is compared once, at its earlier pixel: right, down left, down, down right.
__device__ int2 forward(int direction) { return direction ? int2{direction - 2, 1} : int2{1, 0}; }

extern "C" __global__ void compare_neighbours(int width, int height, const float4* guides, float4* distances) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    float total[4] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const int2 step = forward(i / 2);
        const Index other = at(clamp(pixel.x + step.x, width), clamp(pixel.y + step.y, height), width);
        total[i / 2] += guide_distance(guides[2 * pixel.index + i % 2], guides[2 * other + i % 2], 2e-4f);
    }
    distances[pixel.index] = {total[0], total[1], total[2], total[3]};
}

extern "C" __global__ void average_neighbours(int width, int height, const float4* guides, const float* distances,
                                              float4* cleaned) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const float4 own[2] = {guides[2 * pixel.index], guides[2 * pixel.index + 1]};
    float3 steps[2] = {};
    float total = 1;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const int sign = i % 2 ? -1 : 1, x = pixel.x + sign * forward(i / 2).x, y = pixel.y + sign * forward(i / 2).y;
        if (unsigned(x) >= width || unsigned(y) >= height) continue;
        const Index other = at(x, y, width);
        const float distance = distances[4 * (i % 2 ? other : pixel.index) + i / 2];
        const float weight = __expf(-GUIDE_RATE * fmaxf(distance - GUIDE_SLACK, 0.0f));
        total += weight;
        for (int k = 0; k < 2; ++k) steps[k] += (xyz(guides[2 * other + k]) - xyz(own[k])) * weight;
    }
    for (int k = 0; k < 2; ++k) {
        const float scale = rsqrtf(square(total) + dot(steps[k], steps[k]) / (GUIDE_LIMIT * own[k].w + 1e-9f));
        cleaned[2 * pixel.index + k] = with_w(xyz(own[k]) + steps[k] * scale, own[k].w);
    }
}
