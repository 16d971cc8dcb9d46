// Finds motion in the images. One thread owns one pixel, except in `search`.
// bcdpy/temporal/backend.py describes the stages, and tuning.py the macros.
#include "common/warp.cuh"
#include "temporal/places.cuh"

__device__ inline float4 operator-(float4 a, float4 b) { return with_w(xyz(a) - xyz(b), a.w - b.w); }
__device__ inline float4 operator+(float4 a, float4 b) { return with_w(xyz(a) + xyz(b), a.w + b.w); }
__device__ inline float4 operator*(float4 a, float b) { return with_w(xyz(a) * b, a.w * b); }
__device__ inline float dot(float4 a, float4 b) { return dot(xyz(a), xyz(b)) + a.w * b.w; }

struct Features {
    const float4* pixels;
    int width, height;

    __device__ float4 operator()(int x, int y) const { return pixels[at(clamp(x, width), clamp(y, height), width)]; }

    __device__ float4 bilinear(int x, int y, float2 motion) const {
        const float dx = floorf(motion.x), dy = floorf(motion.y);
        const auto row = [&](int v) {
            const float4 left = (*this)(x + int(dx), v);
            return left + ((*this)(x + int(dx) + 1, v) - left) * (motion.x - dx);
        };
        const float4 above = row(y + int(dy));
        return above + (row(y + int(dy) + 1) - above) * (motion.y - dy);
    }
};

__device__ inline float tamed(float feature) { return fabsf(feature) < LARGEST_FEATURE ? feature : 0.0f; }

// With unequal weights, so that few edges vanish.
__device__ inline float mixed(const float* image, Index pixel) {
    return image ? dot(load3(image + 3 * pixel), float3{0.3f, 0.5f, 0.2f}) : 0.0f;
}

extern "C" __global__ void describe(int width, int height, const float* pilot, const float* albedo, const float* normal,
                                    float typical, float4* features) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const auto lifted = [=](float color) { return fabsf(color) / typical + DARK; };
    const float hue = logf(lifted(pilot[3 * pixel.index]) / lifted(pilot[3 * pixel.index + 2]));
    features[pixel.index] = {tamed(logf(lifted(mixed(pilot, pixel.index)))), tamed(HUE_GAIN * hue),
                             tamed(ALBEDO_GAIN * mixed(albedo, pixel.index)),
                             tamed(NORMAL_GAIN * mixed(normal, pixel.index))};
}

extern "C" __global__ void halve(int width, int height, int full_width, int full_height, const float4* pixels,
                                 float4* half) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Features features = {pixels, full_width, full_height};
    const auto tent = [](int i) { return i == 0 || i == 3 ? 0.125f : 0.375f; };
    float4 total = {0, 0, 0, 0};
#pragma unroll
    for (int i = 0; i < 16; ++i)
        total += features(2 * pixel.x + i % 4 - 1, 2 * pixel.y + i / 4 - 1) * (tent(i % 4) * tent(i / 4));
    half[pixel.index] = total;
}

// A lane's share of a patch: one pixel in its upper half, and one in its lower.
static_assert(PATCH * PATCH == 64 && PIXEL_BLOCK_X == 32);
struct Share {
    float4 upper, lower;
};

// The mean product over the patch, with a share of the mean brightness taken out. Every lane gets the same value.
__device__ inline float product(const Share& a, const Share& b) {
    constexpr float PIXELS = PATCH * PATCH;
    const float light = warp_sum(a.upper.x + a.lower.x) * warp_sum(b.upper.x + b.lower.x);
    return (warp_sum(dot(a.upper, b.upper) + dot(a.lower, b.lower)) - LIGHT_SHARE / PIXELS * light) / PIXELS;
}

// A warp owns a patch, so the launch is 32 threads wide for each.
extern "C" __global__ void search(int threads, int rows, int width, int height, const float4* own_pixels,
                                  const float4* other_pixels, const float2* guess, float2* patches) {
    const Pixel thread = own_pixel(threads, rows);
    if (!thread.inside) return;
    const Features own = {own_pixels, width, height}, other = {other_pixels, width, height};
    const int column = thread.x / 32, left = column * STRIDE - OVERHANG, top = thread.y * STRIDE - OVERHANG;
    const int x = left + own_lane() % PATCH, y = top + own_lane() / PATCH, lower = y + PATCH / 2;
    const Share patch = {own(x, y), own(x, lower)};
    const auto miss_by = [&](float2 motion) {
        return Share{other.bilinear(x, y, motion) - patch.upper, other.bilinear(x, lower, motion) - patch.lower};
    };
    const auto slope = [&](int dx, int dy) {
        return Share{(own(x + dx, y + dy) - own(x - dx, y - dy)) * 0.5f,
                     (own(x + dx, lower + dy) - own(x - dx, lower - dy)) * 0.5f};
    };

    float2 best = {0, 0};
    Share miss = miss_by(best);
    float start = product(miss, miss), least = REST_BIAS * start;
    const int guess_width = (width + 1) / 2, guess_height = (height + 1) / 2;
    for (int i = 0; i < (guess ? 5 : 0); ++i) {
        const int u = (left + PATCH / 2) / 2 + GUESS_STEP * ((i == 2) - (i == 1));
        const int v = (top + PATCH / 2) / 2 + GUESS_STEP * ((i == 4) - (i == 3));
        const float2 coarse = guess[at(clamp(u, guess_width), clamp(v, guess_height), guess_width)];
        const float2 tried = {2 * coarse.x, 2 * coarse.y};
        const Share its_miss = miss_by(tried);
        const float cost = product(its_miss, its_miss);
        if (cost < least) least = start = cost, best = tried, miss = its_miss;
    }

    const Share slope_x = slope(1, 0), slope_y = slope(0, 1);
    const float damping = DAMPING + COST_DAMPING * start, xy = product(slope_x, slope_y);
    const float xx = product(slope_x, slope_x) + damping, yy = product(slope_y, slope_y) + damping;
    const float scale = 1 / fmaxf(xx * yy - xy * xy, damping * damping);
    float2 motion = best;
    for (int step = 0; step < STEPS; ++step) {
        const float by_x = product(slope_x, miss), by_y = product(slope_y, miss);
        motion.x -= clip(scale * (yy * by_x - xy * by_y), -1.0f, 1.0f);
        motion.y -= clip(scale * (xx * by_y - xy * by_x), -1.0f, 1.0f);
        miss = miss_by(motion);
    }
    const bool gained = product(miss, miss) < LEAST_GAIN * start;
    if (own_lane() == 0) patches[at(column, thread.y, threads / 32)] = gained ? motion : best;
}

extern "C" __global__ void smooth(int width, int height, const float2* patches, float2* __restrict__ smoothed) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const float2 own = patches[pixel.index];
    float3 sums = splat(0);
    for (int y = max(pixel.y - SMOOTHING, 0); y <= min(pixel.y + SMOOTHING, height - 1); ++y)
        for (int x = max(pixel.x - SMOOTHING, 0); x <= min(pixel.x + SMOOTHING, width - 1); ++x) {
            const float2 other = patches[at(x, y, width)];
            const float dx = other.x - own.x, dy = other.y - own.y;
            sums += float3{dx, dy, 1} * reciprocal(square(EDGE * EDGE + dx * dx + dy * dy));
        }
    smoothed[pixel.index] = {own.x + sums.x / sums.z, own.y + sums.y / sums.z};
}

extern "C" __global__ void spread(int width, int height, const float4* own, const float4* other_pixels,
                                  const float2* patches, float2* __restrict__ motion) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Features other = {other_pixels, width, height};
    const int columns = (width + STRIDE - 1) / STRIDE, rows = (height + STRIDE - 1) / STRIDE;
    float3 sums = splat(0);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int column = (pixel.x + OVERHANG) / STRIDE - i % 2, row = (pixel.y + OVERHANG) / STRIDE - i / 2;
        const float2 tried = patches[at(clamp(column, columns), clamp(row, rows), columns)];
        const float4 miss = other.bilinear(pixel.x, pixel.y, tried) - own[pixel.index];
        sums += float3{tried.x, tried.y, 1} * reciprocal(dot(miss, miss) + COST_FLOOR);
    }
    motion[pixel.index] = {sums.x / sums.z, sums.y / sums.z};
}

// How much more the given motion costs than the found one. Motion that is NaN or leaves the frame tells nothing.
extern "C" __global__ void measure_excess(int width, int height, const float4* own, const float4* other_pixels,
                                          const float2* given, const float2* found, float* excess) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Features other = {other_pixels, width, height};
    const auto cost = [&](float2 motion) {
        const float4 miss = other.bilinear(pixel.x, pixel.y, motion) - own[pixel.index];
        return dot(miss, miss);
    };
    const float2 vector = given[pixel.index];
    const bool inside = destination(pixel, vector, width, height).inside;
    excess[pixel.index] = inside ? GIVEN_BIAS * cost(vector) - cost(found[pixel.index]) : 0.0f;
}

extern "C" __global__ void choose(int width, int height, const float* excess, const float2* given, const float2* found,
                                  float2* motion) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    motion[pixel.index] = excess[pixel.index] > LEAST_EXCESS ? found[pixel.index] : given[pixel.index];
}
