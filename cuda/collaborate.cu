// One pass of the guided method's filter.
//
// No two threads add to one place. Each warp sums its group's estimates into a tile, each block sums its warps' tiles,
// and `resolve` sums the blocks' tiles, all in a fixed order. So results repeat bit for bit.
#include "group_bayes.cuh"
#include "group_regression.cuh"
#include "group_weights.cuh"

constexpr int SPAN_X = STEP * SEEDS_X, SPAN_Y = STEP * SEEDS_Y;  // from one block to the next
constexpr int TOTALS_X = SPAN_X - STEP + TILE, TOTALS_Y = SPAN_Y - STEP + TILE, TOTALS = TOTALS_X * TOTALS_Y;
constexpr int LAYERS = SECOND ? 1 : 2;  // Only the first pass smooths the variance.
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launcher must ask for more shared memory");
static_assert(TOTALS_X <= 2 * SPAN_X && TOTALS_Y <= 2 * SPAN_Y, "resolve looks at two blocks each way");

// The whole block copies its area from the image, repeating the image's edges.
__device__ void load_area(Area& area, int width, int height, const float* color, const float2* noise,
                          const float4* guides, const float2* pilot) {
    for (int i = threadIdx.x; i < AREA; i += 32 * WARPS) {
        const int x = blockIdx.x * SPAN_X - SEARCH + i % AREA_X, y = blockIdx.y * SPAN_Y - SEARCH + i / AREA_X;
        const Index source = at(clamp(x, width), clamp(y, height), width);
        const float2 rr_gg = noise[3 * source], bb_gb = noise[3 * source + 1];
        area.color[i] = with_w(load3(color + 3 * source), 0);
        area.variance[i] = {rr_gg.x, rr_gg.y, bb_gb.x, bb_gb.y};
        area.covariance[i] = noise[3 * source + 2];
        area.albedo[i] = guides[2 * source], area.normal[i] = guides[2 * source + 1];
        if (SECOND) {
            const float2 a = pilot[3 * source], b = pilot[3 * source + 1], c = pilot[3 * source + 2];
            const float3 value = {a.x, a.y, b.x}, variance = {b.y, c.x, c.y};
            const float3 tolerance = variance * PILOT_NOISE_TOLERANCE + (value * value + splat(1e-3f)) * PILOT_COLOR_TOLERANCE;
            area.pilot[i] = with_w(value, tolerance.x), area.tolerance[i] = {tolerance.y, tolerance.z};
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < AREA - 2 * AREA_X - 2; i += 32 * WARPS) {
        float loudness = 1e-2f;
        for (int position = 0; position < 9; ++position) loudness += sum(xyz(area.variance[i + offset_of(position, AREA_X)]));
        area.color[i].w = __logf(loudness);
    }
    __syncthreads();
}

// One warp fills its scratch's tile.
__device__ void estimate_group(Scratch& scratch, const Area& area, int corner, int seed_x, int seed_y, int width, int height) {
    const Strip strip;
    float energy[ROWS], weight[ROWS];
    measure_energy(energy, area, corner, strip);
    const float members = weigh(weight, energy, scratch, strip, seed_x, seed_y, width, height);
    average_noise(scratch, weight, area, corner, strip);

    float3 fit[COLUMN_PIXELS];
    regress_on_guides(fit, scratch, area, corner, members);
    const float peak = warp_max(subtract_fit(scratch, SECOND ? area.pilot : area.color, fit, corner));
#pragma unroll
    for (int row = 0; row < ROWS; ++row)  // From here on, the scratch holds the roots of the weights.
        if (row >= strip.first_owned) scratch.weight_of(strip.top + row, strip.x) = sqrtf(weight[row]);
    average_residual(scratch, weight, strip);
    gather_prior(scratch, peak);
    if (SECOND) {
        subtract_fit(scratch, area.color, fit, corner);
        average_residual(scratch, weight, strip);
    }

    const float unbias = SECOND ? 1.0f : reciprocal(fmaxf(1 - reciprocal(members), 0.05f));
    const float threshold = THRESHOLD * square(1 + THRESHOLD_GROWTH * rsqrtf(members * (1.0f / 27)));
    factor_noise(scratch, unbias);
    invert_whitened_prior(scratch, unbias * reciprocal(threshold));
    remove_noise(scratch, sharpen(scratch));
    vote(scratch);
}

// A block owns SEEDS_X by SEEDS_Y seeds and a warp owns one. `totals` is (blocks down, blocks across, LAYERS, TOTALS).
extern "C" __global__ void __launch_bounds__(32 * WARPS, 16 / WARPS)
    collaborate(int width, int height, const float* color, const float2* noise, const float4* guides, const float2* pilot,
                float4* totals) {
    extern __shared__ float4 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    load_area(shared.area, width, height, color, noise, guides, pilot);

    const int warp = threadIdx.x / 32, left = warp % SEEDS_X * STEP, top = warp / SEEDS_X * STEP;
    const int room_x = width - blockIdx.x * SPAN_X, room_y = height - blockIdx.y * SPAN_Y;
    if (left < room_x && top < room_y)
        estimate_group(shared.scratch[warp], shared.area, top * AREA_X + left, blockIdx.x * SPAN_X + left + 1,
                       blockIdx.y * SPAN_Y + top + 1, width, height);
    __syncthreads();

    for (int i = threadIdx.x; i < LAYERS * TOTALS; i += 32 * WARPS) {
        float4 total = {};
#pragma unroll
        for (int other = 0; other < WARPS; ++other) {
            const int other_left = other % SEEDS_X * STEP, other_top = other / SEEDS_X * STEP;
            const int x = i % TOTALS_X - other_left, y = i % TOTALS / TOTALS_X - other_top;
            if (unsigned(x) < TILE && unsigned(y) < TILE && other_left < room_x && other_top < room_y)
                total += shared.scratch[other].tile[i / TOTALS][y * TILE + x];
        }
        totals[at(blockIdx.x, blockIdx.y, gridDim.x) * LAYERS * TOTALS + i] = total;
    }
}

// One thread owns one pixel. The first pass writes colour and smoothed variance, the second only colour.
extern "C" __global__ void resolve(int width, int height, const float4* totals, const float* color, const float* noise,
                                   float* result) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const int across = (width + SPAN_X - 1) / SPAN_X, down = (height + SPAN_Y - 1) / SPAN_Y;
    float4 sums[LAYERS] = {};
    for (int i = 0; i < 4; ++i) {
        const int column = (pixel.x + SPREAD) / SPAN_X - i % 2, row = (pixel.y + SPREAD) / SPAN_Y - i / 2;
        const int x = pixel.x + SPREAD - column * SPAN_X, y = pixel.y + SPREAD - row * SPAN_Y;
        if (unsigned(column) >= across || unsigned(row) >= down || x >= TOTALS_X || y >= TOTALS_Y) continue;
        for (int layer = 0; layer < LAYERS; ++layer)
            sums[layer] += totals[(at(column, row, across) * LAYERS + layer) * TOTALS + y * TOTALS_X + x];
    }
    const float3 variance = INPUT_VOTE ? load3(noise + 6 * pixel.index) : splat(0);
    const float own_vote = INPUT_VOTE / (sum(variance) + VOTE_FLOOR), scale = 1 / (sums[0].w + own_vote);
    result += 3 * LAYERS * pixel.index;
    store3(result, load3(color + 3 * pixel.index) - xyz(sums[0]) * scale);
    if (!SECOND) store3(result + 3, (xyz(sums[LAYERS - 1]) + variance * own_vote) * scale);
}
