// One pass of the guided method's filter.
//
// No two threads add to one place. Each warp sums its group's estimates into a tile, each block sums its warps' tiles,
// and `resolve` sums the blocks' tiles, all in a fixed order. So results repeat bit for bit.
#include "guided/group_bayes.cuh"
#include "guided/group_regression.cuh"
#include "guided/group_weights.cuh"

constexpr int SPAN_X = STEP * SEEDS_X, SPAN_Y = STEP * SEEDS_Y;  // from one block to the next
constexpr int TOTALS_X = SPAN_X - STEP + TILE, TOTALS_Y = SPAN_Y - STEP + TILE, TOTALS = TOTALS_X * TOTALS_Y;
constexpr int BORDER = SPREAD + 1 - SEED;  // how far a block's totals start before its span
// A group's largest residual is scaled to HALF_PEAK, so that a deviation of twice that is still a half float.
constexpr float HALF_PEAK = 16384.0f, LEAST_PEAK = 1e-6f;
constexpr float LEAST_WEIGHT = 1e-30f;  // A root is the weight times its reciprocal root, which must be finite.
static_assert(sizeof(Shared) <= 64 * 1024, "an sm_75 card has no more shared memory");
static_assert(TOTALS_X <= 2 * SPAN_X && TOTALS_Y <= 2 * SPAN_Y, "resolve looks at two blocks each way");

// For the launcher. A byte more than is needed can halve the blocks that a small card holds.
extern "C" __global__ void count_shared_bytes(int* bytes) { *bytes = sizeof(Shared); }

// The whole block copies its area from the image, repeating the image's edges.
__device__ void load_area(Area& area, int width, int height, const float* color, const float2* noise,
                          const float4* guides, const float4* pilot) {
    const int left = blockIdx.x * SPAN_X + SEED - SEARCH - 1, top = blockIdx.y * SPAN_Y + SEED - SEARCH - 1;
    for (int pixel = threadIdx.x; pixel < AREA_X * AREA_Y; pixel += 32 * WARPS) {
        const int x = pixel % AREA_X, y = pixel / AREA_X, i = y * AREA_PITCH + x;
        const Index source = at(clamp(left + x, width), clamp(top + y, height), width);
        const float2 rr_gg = noise[3 * source], bb_gb = noise[3 * source + 1];
        const float4 own = with_w(load3(color + 3 * source), rr_gg.x + rr_gg.y + bb_gb.x);
        if (SECOND) area.color[i] = own;
        area.match_color[i] = SECOND ? pilot[source] : own;
        area.variance[i] = {rr_gg.x, rr_gg.y, bb_gb.x, bb_gb.y};
        area.covariance[i] = noise[3 * source + 2];
        area.albedo[i] = guides[2 * source], area.normal[i] = guides[2 * source + 1];
    }
    __syncthreads();
}

// One warp fills its scratch's tile.
__device__ void estimate_group(Scratch& scratch, const Area& area, int corner, int2 seed, int width, int height) {
    const Strip strip;
    float energy[ROWS], weight[ROWS];
    measure_energy(energy, area, corner, strip);
    const float members = weigh(weight, energy, scratch, strip, seed.x, seed.y, width, height);
    average_noise(scratch, weight, area, corner, strip);

    float3 fit[LANE_PIXELS];
    const float relative_noise = regress_on_guides(fit, scratch, area, corner, members);
    const float peak = warp_max(subtract_fit(scratch, area.match_color, fit, corner));
    const float scale = HALF_PEAK * reciprocal(fmaxf(peak, LEAST_PEAK));
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        const float root = weight[row] * rsqrtf(fmaxf(weight[row], LEAST_WEIGHT));
        if (row >= strip.first_owned) scratch.weight_of(strip.top + row, strip.x) = root * scale;
    }
    average_residual(scratch, weight, strip);
    gather_prior(scratch, scale);
    if (SECOND) {
        subtract_fit(scratch, area.color, fit, corner);
        average_residual(scratch, weight, strip);
    }

    const float unbias = SECOND ? 1.0f : reciprocal(fmaxf(1 - reciprocal(members), LEAST_FREEDOM));
    const float by_size = square(1 + THRESHOLD_GROWTH * rsqrtf(members * (1.0f / 27)));
    const float by_noise =
        THRESHOLD_POWER ? __powf(THRESHOLD_NOISE_GAIN * relative_noise + THRESHOLD_NOISE_FLOOR, THRESHOLD_POWER) : 1.0f;
    factor_noise(scratch, unbias);
    invert_whitened_prior(scratch, unbias * reciprocal(THRESHOLD * by_size * by_noise));
    remove_noise(scratch, sharpen(scratch));
    vote(scratch);
}

// A block owns SEEDS_X by SEEDS_Y seeds and a warp owns one. `totals` is (blocks down, blocks across, SUMS, TOTALS).
extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS_AT_ONCE)
    collaborate(int width, int height, const float* color, const float2* noise, const float4* guides,
                const float4* pilot, float* totals) {
    extern __shared__ float4 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    load_area(shared.area, width, height, color, noise, guides, pilot);

    // After a shuffle, the compiler knows that a warp takes the branch below as one.
    const int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
    const int left = warp % SEEDS_X * STEP, top = warp / SEEDS_X * STEP;
    const int room_x = width - blockIdx.x * SPAN_X, room_y = height - blockIdx.y * SPAN_Y;
    const int2 seed = {width - room_x + left + SEED, height - room_y + top + SEED};
    if (left < room_x && top < room_y)
        estimate_group(shared.scratch[warp], shared.area, top * AREA_PITCH + left, seed, width, height);
    __syncthreads();

    for (int i = threadIdx.x; i < TOTALS; i += 32 * WARPS) {
        float sums[SUMS] = {};
#pragma unroll
        for (int other = 0; other < WARPS; ++other) {
            const int other_left = other % SEEDS_X * STEP, other_top = other / SEEDS_X * STEP;
            const int x = i % TOTALS_X - other_left, y = i / TOTALS_X - other_top;
            if (unsigned(x) >= TILE || unsigned(y) >= TILE || other_left >= room_x || other_top >= room_y) continue;
            for (int k = 0; k < SUMS; ++k) sums[k] += shared.scratch[other].tile[k][y * TILE + x];
        }
        for (int k = 0; k < SUMS; ++k)
            totals[(at(blockIdx.x, blockIdx.y, gridDim.x) * SUMS + k) * TOTALS + i] = sums[k];
    }
}

// One thread owns one pixel. The first pass writes colour and smoothed variance, the second only colour.
extern "C" __global__ void resolve(int width, int height, const float* totals, const float* color, const float* noise,
                                   float* result) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const int across = (width + SPAN_X - 1) / SPAN_X, down = (height + SPAN_Y - 1) / SPAN_Y;
    float sums[SMOOTH_VARIANCE + 1] = {};
    for (int i = 0; i < 4; ++i) {
        const int column = (pixel.x + BORDER) / SPAN_X - i % 2, row = (pixel.y + BORDER) / SPAN_Y - i / 2;
        const int x = pixel.x + BORDER - column * SPAN_X, y = pixel.y + BORDER - row * SPAN_Y;
        if (unsigned(column) >= across || unsigned(row) >= down || x >= TOTALS_X || y >= TOTALS_Y) continue;
        for (int k = 0; k < SUMS; ++k)
            sums[k] += totals[(at(column, row, across) * SUMS + k) * TOTALS + y * TOTALS_X + x];
    }
    const float variance = INPUT_VOTE ? sum(load3(noise + 6 * pixel.index)) : 0.0f;
    const float own_vote = INPUT_VOTE / (variance + VOTE_FLOOR), scale = 1 / (sums[VOTES] + own_vote);
    const float3 value = load3(color + 3 * pixel.index) - load3(sums + CORRECTION) * scale;
    if (SECOND) store3(result + 3 * pixel.index, value);
    else
        reinterpret_cast<float4*>(result)[pixel.index] =
            with_w(value, (sums[SMOOTH_VARIANCE] + variance * own_vote) * scale);
}
