// How much each candidate belongs to a group, and the group's averages.
#pragma once
#include "group.cuh"

// A lane owns a strip of ROWS candidates, one above the other, so that most pixels it loads serve three of them.
constexpr int STRIP_LANES = SIDE > 10 ? 16 : 10, STRIPS = 32 / STRIP_LANES, ROWS = (SIDE + STRIPS - 1) / STRIPS;

struct Strip {
    int x, top;
    int first_owned;  // Strips overlap, and lanes are left over, where SIDE does not divide evenly.

    __device__ Strip() {
        const int strip = own_lane() / STRIP_LANES, column = own_lane() % STRIP_LANES;
        x = min(column, SIDE - 1), top = min(strip * ROWS, SIDE - ROWS);
        first_owned = column < SIDE ? strip * ROWS - top : ROWS;
    }
};

// What two pixels are compared on.
struct Look {
    float3 color, variance;
    float4 albedo, normal;

    __device__ Look(const Area& area, int index) {
        if (SECOND) {
            const float4 pilot = area.pilot[index];
            const float2 tolerance = area.tolerance[index];
            color = xyz(pilot), variance = {pilot.w, tolerance.x, tolerance.y};
        } else {
            color = xyz(area.color[index]), variance = xyz(area.variance[index]);
            albedo = area.albedo[index], normal = area.normal[index];
        }
    }

    // The seed's pixels carry the floors, since they are loaded least often.
    __device__ Look with_floors() const {
        Look look = *this;
        look.variance += splat(1e-8f);
        if (!SECOND) look.albedo.w += GUIDE_FLOOR, look.normal.w += GUIDE_FLOOR;
        return look;
    }
};

__device__ inline float guide_distance(float4 a, float4 b) {
    const float3 step = xyz(a) - xyz(b);
    return dot(step, step) * reciprocal(a.w + b.w);
}

// Colour, albedo and normal.
__device__ inline void add_distances(float3& total, const Look& a, const Look& b) {
    const float3 step = a.color - b.color, variance = a.variance + b.variance;
    total.x += square(step.x) * reciprocal(variance.x);
    total.x += square(step.y) * reciprocal(variance.y);
    total.x += square(step.z) * reciprocal(variance.z);
    if (!SECOND) total.y += guide_distance(a.albedo, b.albedo), total.z += guide_distance(a.normal, b.normal);
}

// `corner` is the window's top left pixel in the area.
__device__ inline void measure_energy(float (&energy)[ROWS], const Area& area, int corner, Strip strip) {
    const int seed = corner + SEARCH * (AREA_X + 1), own = corner + strip.top * AREA_X + strip.x;
    float3 distance[ROWS] = {};
#pragma unroll 1
    for (int dx = 0; dx < 3; ++dx) {
        const Look seeds[3] = {Look(area, seed + dx).with_floors(), Look(area, seed + dx + AREA_X).with_floors(),
                               Look(area, seed + dx + 2 * AREA_X).with_floors()};
#pragma unroll
        for (int row = 0; row < ROWS + 2; ++row) {
            const Look pixel(area, own + row * AREA_X + dx);
#pragma unroll
            for (int dy = 0; dy < 3; ++dy)
                if (row - dy >= 0 && row - dy < ROWS) add_distances(distance[row - dy], pixel, seeds[dy]);
        }
    }
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        // A much noisier patch, such as a light's edge, passes every other test and would flood the group.
        energy[row] = fmaxf(area.color[own + row * AREA_X].w - area.color[seed].w - LOUDNESS_SLACK, 0.0f) +
                      COLOR_RATE * fmaxf(distance[row].x * (1.0f / 27) - COLOR_SLACK, 0.0f);
        if (!SECOND)
            energy[row] += ALBEDO_RATE * fmaxf(distance[row].y * (1.0f / 9) - ALBEDO_SLACK, 0.0f) +
                           NORMAL_RATE * fmaxf(distance[row].z * (1.0f / 9) - NORMAL_SLACK, 0.0f);
    }
}

// Fills `weight` and the scratch's weights and votes. Returns the effective number of members.
__device__ inline float weigh(float (&weight)[ROWS], const float (&energy)[ROWS], Scratch& scratch, Strip strip,
                              int seed_x, int seed_y, int width, int height) {
    for (int i = own_lane(); i < sizeof(scratch.weight) / sizeof(float); i += 32) scratch.weight[i] = 0;
    __syncwarp();
    float total = 0, squares = 0;
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        const int dx = strip.x - SEARCH, dy = strip.top + row - SEARCH;
        const bool owned = row >= strip.first_owned;
        const bool inside = unsigned(seed_x + dx) < unsigned(width) && unsigned(seed_y + dy) < unsigned(height);
        const float squared_distance = dx * dx + dy * dy;
        weight[row] = owned && inside ? __expf(-fminf(energy[row] + FALLOFF * squared_distance, 40.0f)) : 0.0f;
        total += weight[row], squares += square(weight[row]);
        if (owned && abs(dx) <= SPREAD && abs(dy) <= SPREAD) {
            const float vote = __expf(-fminf(VOTE_RATE * energy[row], 25.0f) - VOTE_FALLOFF * squared_distance);
            scratch.vote[(dy + SPREAD) * 8 + dx + SPREAD] = inside ? vote : 0.0f;
        }
    }
    total = warp_sum(total), squares = warp_sum(squares);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        weight[row] *= reciprocal(total);
        if (row >= strip.first_owned) scratch.weight_of(strip.top + row, strip.x) = weight[row];
    }
    __syncwarp();
    return square(total) * reciprocal(squares);
}

// The weighted mean at each of the nine positions, into shared `means`. `read(row, dx, values)` gets a pixel of the strip.
template <int CHANNELS, typename Read>
__device__ inline void average_patches(float* means, const float (&weight)[ROWS], Read read) {
#pragma unroll 1
    for (int dx = 0; dx < 3; ++dx) {
        float sums[3 * CHANNELS] = {};
#pragma unroll
        for (int row = 0; row < ROWS + 2; ++row) {
            float values[CHANNELS];
            read(row, dx, values);
#pragma unroll
            for (int i = 0; i < 3 * CHANNELS; ++i) {
                const int candidate = row - i / CHANNELS;
                if (candidate >= 0 && candidate < ROWS) sums[i] += weight[candidate] * values[i % CHANNELS];
            }
        }
        warp_totals(sums, means + dx * 3 * CHANNELS);
    }
}

__device__ inline void average_noise(Scratch& scratch, const float (&weight)[ROWS], const Area& area, int corner, Strip strip) {
    const int own = corner + strip.top * AREA_X + strip.x;
    average_patches<6>(scratch.noise[0], weight, [&](int row, int dx, float* values) {
        const float4 variance = area.variance[own + row * AREA_X + dx];
        const float2 covariance = area.covariance[own + row * AREA_X + dx];
        store3(values, xyz(variance)), store3(values + 3, {variance.w, covariance.x, covariance.y});
    });
}

__device__ inline void average_residual(Scratch& scratch, const float (&weight)[ROWS], Strip strip) {
    const int own = strip.top * RESIDUAL_PITCH + strip.x;
    average_patches<3>(scratch.mean[0], weight, [&](int row, int dx, float* values) {
        store3(values, scratch.residual_at(own + row * RESIDUAL_PITCH + dx));
    });
}
