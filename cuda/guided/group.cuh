// The shared memory of the guided method's filter. A block owns SEEDS_X by SEEDS_Y seeds, and a warp owns one's group.
// The macros come from tuning.py and constants.py in bcdpy/guided/. SECOND is 1 in the second pass.
#pragma once
#include "common/pixel.cuh"
#include "common/warp.cuh"

constexpr int SIDE = 2 * SEARCH + 1;  // of a group's candidates, which go by their patch's top left pixel
constexpr int WINDOW = SIDE + 2;      // of the pixels that they cover
constexpr int NEAR = 2 * SPREAD + 1;  // of the candidates that get an estimate
constexpr int TILE = NEAR + 2;        // of the pixels that those cover
constexpr int NEAR_START = SEARCH - SPREAD;
static_assert(SIDE <= 13 && NEAR <= 8, "a row of the window must fit half a warp, and a row of estimates one product");

// How many values a group adds to each pixel near its seed. Only the first pass smooths the variance.
constexpr int SUMS = (SECOND ? VOTES : SMOOTH_VARIANCE) + 1;

constexpr int WARPS = SEEDS_X * SEEDS_Y;
constexpr int AREA_X = STEP * (SEEDS_X - 1) + WINDOW, AREA_Y = STEP * (SEEDS_Y - 1) + WINDOW;

// The pitches in this file keep the lanes of each access in different banks. A narrow group gives a warp three strips
// of candidates and three rows of the window at once, and a wide one two.
constexpr bool NARROW = SIDE <= 10;
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
constexpr bool PADDED = NARROW;
#else  // A gaming card has 100 KB, which holds two blocks of most passes only without the padding.
constexpr bool PADDED = NARROW && STEP == 4;
#endif
constexpr int AREA_PITCH = PADDED ? (AREA_X + 4) / 8 * 8 + 3 : AREA_X, AREA = (AREA_Y - 1) * AREA_PITCH + AREA_X;
constexpr int WINDOW_PITCH = NARROW ? WINDOW : 16, RESIDUAL_PITCH = NARROW ? 25 : 19, MATRIX_PITCH = 28;
constexpr int RESIDUAL_PLANE = NARROW ? 264 : 292, REMOVED_PITCH = NEAR % 2 ? 8 * NEAR : 8 * NEAR + 8;
static_assert(RESIDUAL_PLANE >= (WINDOW - 1) * RESIDUAL_PITCH + WINDOW);

// All the windows of a block, read from the image once.
struct Area {
    float4 match_color[AREA];           // what patches are compared on: colour, then pilot. w: its summed variance
    float4 color[SECOND ? AREA : 1];    // In the first pass the match colour serves.
    float4 variance[AREA];              // w: covariance gb
    float4 albedo[AREA], normal[AREA];  // w: summed noise
    float2 covariance[AREA];            // rb, rg

    __device__ const float4* colors() const { return SECOND ? color : match_color; }
};

// A lower triangular 3x3 matrix.
struct alignas(16) Lower {
    float l00, l10, l11, l20, l21, l22;

    __device__ float3 operator*(float3 v) const {
        return {l00 * v.x, l10 * v.x + l11 * v.y, l20 * v.x + l21 * v.y + l22 * v.z};
    }
    __device__ float3 row(int i) const {
        return i == 0 ? float3{l00, 0, 0} : i == 1 ? float3{l10, l11, 0} : float3{l20, l21, l22};
    }
};

// A patch's nine positions are numbered down its columns.
__host__ __device__ constexpr int offset_of(int position, int pitch) { return position % 3 * pitch + position / 3; }

// The order of a patch's 27 values. It gives each lane of a tensor-core product all channels of one position,
// and leaves the ninth position to the last block.
__host__ __device__ constexpr int dimension(int position, int channel) {
    return position < 8 ? 8 * channel + position : 24 + channel;
}

// What one warp works in. Each member of a union is done with before the next is written.
struct alignas(16) Scratch {
    union {
        struct {
            float matrix[27 * MATRIX_PITCH];
            float residual[3 * RESIDUAL_PLANE];  // the window, less the regression's fit
        } work;
        float removed[27 * REMOVED_PITCH];  // whitened noise, by dimension and near candidate
        float tile[SUMS][TILE * TILE];      // the result
    };
    union {
        float weight[(SIDE + 4) * WINDOW_PITCH + 4];  // with a border of two zeros
        Lower cholesky[2][9];                         // of the noise at each position, and its inverse
    };
    float noise[9][6], mean[9][3];
    float vote[NEAR * 8];

    __device__ Lower& factor(int position) { return cholesky[0][position]; }
    __device__ Lower& whiten(int position) { return cholesky[1][position]; }
    __device__ float& weight_of(int y, int x) { return weight[(y + 2) * WINDOW_PITCH + x + 2]; }
    __device__ const float* residual_from(int y, int x) const { return work.residual + y * RESIDUAL_PITCH + x; }
};

// Callers keep a pointer for each lane and add only constants to it, which then cost no instructions.
__device__ inline float3 load_residual(const float* red) {
    return {red[0], red[RESIDUAL_PLANE], red[2 * RESIDUAL_PLANE]};
}

struct Shared {
    Area area;
    Scratch scratch[WARPS];
};
