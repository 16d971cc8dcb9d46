// Fits a group's colour to position, albedo and normal. A lane owns every other pixel of one column of the window.
#pragma once
#include "group.cuh"

constexpr int FEATURES = 8, UNKNOWNS = FEATURES + 3, COLUMN_PIXELS = (WINDOW + 1) / 2;

// The Gram matrix is kept as the upper triangle of its features' rows, with colour in the last three columns.
__host__ __device__ constexpr int gram_index(int i, int j) { return i * UNKNOWNS - i * (i + 1) / 2 + j; }
constexpr int GRAM_SIZE = gram_index(FEATURES - 1, UNKNOWNS - 1) + 1;

// Lanes past the window's edge repeat its last pixel, with no share.
struct ColumnPixel {
    int x, y;
    bool owned;

    __device__ explicit ColumnPixel(int i) {
        const int column = own_lane() % 16, row = 2 * i + own_lane() / 16;
        x = min(column, WINDOW - 1), y = min(row, WINDOW - 1), owned = column < WINDOW && row < WINDOW;
    }
    __device__ int in_area(int corner) const { return corner + y * AREA_X + x; }
};

// The features, then the colour, then the noise of albedo and normal.
__device__ inline void read_features(float (&values)[UNKNOWNS + 2], const Area& area, int corner, ColumnPixel pixel) {
    const int index = pixel.in_area(corner);
    const float4 albedo = area.albedo[index], normal = area.normal[index];
    values[0] = pixel.y * (1.0f / 6), values[1] = pixel.x * (1.0f / 6);
    store3(values + 2, xyz(albedo)), store3(values + 5, xyz(normal)), store3(values + 8, xyz(area.color[index]));
    values[11] = albedo.w, values[12] = normal.w;
}

// How much of the group's weight lies on a pixel.
__device__ inline float share_of(Scratch& scratch, ColumnPixel pixel) {
    float total = 0;
#pragma unroll
    for (int i = 0; i < 9; ++i) total += scratch.weight_of(pixel.y - i / 3, pixel.x - i % 3);
    return pixel.owned ? total * (1.0f / 9) : 0.0f;
}

__device__ inline float ridge_of(int feature, const Scratch& scratch, const float (&mean)[UNKNOWNS + 2], float members) {
    const int lane = own_lane();
    const float variance = warp_sum(lane < 27 ? scratch.noise[lane / 3][lane % 3] : 0.0f) * (1.0f / 27);
    const float3 color = load3(mean + 8);
    const float relative_noise = fminf(variance * reciprocal((dot(color, color) * (1.0f / 3) + 1e-5f) * members), 10.0f);
    return feature < 2   ? relative_noise * POSITION_RIDGE
           : feature < 5 ? relative_noise * ALBEDO_RIDGE + mean[11] * (ALBEDO_NOISE_RIDGE / 3)
                         : relative_noise * NORMAL_RIDGE + mean[12] * (NORMAL_NOISE_RIDGE / 3);
}

// The fitted colour of each of this lane's pixels.
__device__ inline void regress_on_guides(float3 (&fit)[COLUMN_PIXELS], Scratch& scratch, const Area& area, int corner,
                                         float members) {
    // The matrix is not in use yet, and lends its room.
    float *means = scratch.work.matrix, *gram = means + 16, *exchange = gram + 64, *slopes = exchange + 32;
    float* shares = slopes + 32 + own_lane();
    float values[UNKNOWNS + 2], mean[UNKNOWNS + 2] = {};
#pragma unroll 2
    for (int i = 0; i < COLUMN_PIXELS; ++i) {
        const float share = shares[32 * i] = share_of(scratch, ColumnPixel(i));
        read_features(values, area, corner, ColumnPixel(i));
#pragma unroll
        for (int k = 0; k < UNKNOWNS + 2; ++k) mean[k] += share * values[k];
    }
    warp_totals(mean, means);
#pragma unroll
    for (int k = 0; k < UNKNOWNS + 2; ++k) mean[k] = means[k];

    float products[GRAM_SIZE] = {};
#pragma unroll 1
    for (int i = 0; i < COLUMN_PIXELS; ++i) {
        read_features(values, area, corner, ColumnPixel(i));
#pragma unroll
        for (int k = 0; k < UNKNOWNS; ++k) values[k] -= mean[k];
#pragma unroll
        for (int j = 0; j < FEATURES; ++j) {
            const float weighted = shares[32 * i] * values[j];
#pragma unroll
            for (int k = j; k < UNKNOWNS; ++k) products[gram_index(j, k)] += weighted * values[k];
        }
    }
    warp_totals(products, gram);

    const int own = min(own_lane(), UNKNOWNS - 1);
    const float ridge = ridge_of(own, scratch, mean, members);
    float row[UNKNOWNS];
#pragma unroll
    for (int k = 0; k < UNKNOWNS; ++k) {
        row[k] = min(own, k) < FEATURES ? gram[gram_index(min(own, k), max(own, k))] : 0.0f;
        if (k == own) row[k] += ridge + 1e-6f + 1e-4f * row[k];
    }
    sweep<UNKNOWNS, FEATURES>(row, exchange);
    if (own < FEATURES) store3(slopes + 3 * own, load3(row));
    __syncwarp();

#pragma unroll
    for (int i = 0; i < COLUMN_PIXELS; ++i) {
        read_features(values, area, corner, ColumnPixel(i));
        fit[i] = load3(mean + 8);
#pragma unroll
        for (int k = 0; k < FEATURES; ++k) fit[i] += load3(slopes + 3 * k) * (values[k] - mean[k]);
    }
}

// Fills the scratch's residual from the colour or the pilot. Returns this lane's largest.
__device__ inline float subtract_fit(Scratch& scratch, const float4* image, const float3 (&fit)[COLUMN_PIXELS], int corner) {
    float peak = 0;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < COLUMN_PIXELS; ++i) {
        const ColumnPixel pixel(i);
        const float3 residual = xyz(image[pixel.in_area(corner)]) - fit[i];
        float* out = scratch.work.residual + pixel.y * RESIDUAL_PITCH + pixel.x;
        if (pixel.owned) out[0] = residual.x, out[RESIDUAL_PLANE] = residual.y, out[2 * RESIDUAL_PLANE] = residual.z;
        peak = fmaxf(peak, largest(absolute(residual)));
    }
    __syncwarp();
    return peak;
}
