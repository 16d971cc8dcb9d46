// The guided method's first and last stages. One thread owns one pixel.
// bcdpy/core/level.py gives the layout. The macros come from tuning.py and constants.py in bcdpy/guided/.
#include "common/pixel.cuh"

constexpr float LARGEST_SHARE = 1e30f;  // of a sample's variance in the mean's. Inf times 0 would be NaN.

__device__ float4 expose_guide(const float* mean, const float* variance, Index source, float of_mean) {
    const float noise = variance ? sum(greater(load3(variance + 3 * source), splat(0))) * of_mean : 0.0f;
    const float3 value = mean ? clip3(load3(mean + 3 * source), -LARGEST_GUIDE, LARGEST_GUIDE) : splat(0);
    return with_w(value, fminf(noise, square(LARGEST_GUIDE)));
}

// The statistics in exposed units, mirrored out to the level's size.
extern "C" __global__ void expose(int width, int height, int source_width, int source_height, const float* count,
                                  const float* squared_weights, const float* mean, const float* covariance,
                                  const float* albedo, const float* albedo_variance, const float* normal,
                                  const float* normal_variance, float exposure, float* color, float2* noise,
                                  float4* guides) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index source = at(mirror(pixel.x, source_width), mirror(pixel.y, source_height), source_width);
    const float of_mean = clip(squared_weights[source] / count[source] / count[source], 0.0f, LARGEST_SHARE);
    const auto exposed = [&](int first) {
        return covariance ? load3(covariance + 6 * source + first) * exposure * of_mean * exposure : splat(0);
    };
    const float3 variance = clip3(exposed(0), 0, square(LARGEST_COLOR)), deviation = root3(variance);
    const float3 limit = {deviation.y * deviation.z, deviation.x * deviation.z, deviation.x * deviation.y};
    store3(color + 3 * pixel.index, clip3(load3(mean + 3 * source) * exposure, -LARGEST_COLOR, LARGEST_COLOR));
    const float3 mixed = lesser(greater(exposed(3), limit * -1), limit);
    noise[3 * pixel.index] = {variance.x, variance.y};
    noise[3 * pixel.index + 1] = {variance.z, mixed.x};
    noise[3 * pixel.index + 2] = {mixed.y, mixed.z};
    guides[2 * pixel.index] = expose_guide(albedo, albedo_variance, source, of_mean);
    guides[2 * pixel.index + 1] = expose_guide(normal, normal_variance, source, of_mean);
}

extern "C" __global__ void count_batches(int width, int height, int source_width, int source_height, const float* count,
                                         const float* squared_weights, int measured, float* batches) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index source = at(mirror(pixel.x, source_width), mirror(pixel.y, source_height), source_width);
    const float of_mean = squared_weights[source] / count[source] / count[source];
    batches[pixel.index] = measured && of_mean <= TWO_SAMPLES ? 1 / fmaxf(of_mean, 1 / MOST_BATCHES) : 1;
}

extern "C" __global__ void weigh_light(int width, int height, const float* result, const float* color,
                                       const float* noise, const float4* aside, float4* whole, float2* light) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index i = pixel.index;
    const float3 own = load3(result + 3 * i), input = load3(color + 3 * i);
    const auto allowed = [](float value, float given) { return given < 0 ? value : fmaxf(value, 0.0f); };
    const float3 value =
        xyz(aside[i]) + float3{allowed(own.x, input.x), allowed(own.y, input.y), allowed(own.z, input.z)};
    const float variance = sum(load3(noise + 6 * i)) + TINY;
    const float claim = variance / (variance + RETURN_NOISE * square(sum(absolute(input))));
    whole[i] = with_w(value, claim);
    const float kept = sum(absolute(value));
    light[i] = {fminf(aside[i].w, fminf(RETURN_LIMIT * (kept + RETURN_DARK), RETURN_MOST)), claim * kept + RATIO_DARK};
}

extern "C" __global__ void weigh_loss(int width, int height, const float* refined, const float* first,
                                      const float4* whole, const float* color, float4* claimed, float2* light) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index i = pixel.index;
    const float3 value = load3(refined + 3 * i);
    const float kept = sum(absolute(value)), given = sum(absolute(load3(first + 3 * i)));
    const float returned = given - sum(absolute(xyz(whole[i])));
    const float earlier = largest(absolute(value - load3(color + 3 * i))) > 0 ? whole[i].w : 0.0f;
    const float claim = earlier / (earlier + SECOND_CLAIM * (1 - earlier));
    claimed[i] = with_w(value, claim);
    light[i] = {clip(given - kept, -returned, returned) - REFINER_LOSS * claim * kept, claim * kept + RATIO_DARK};
}

extern "C" __global__ void return_energy(int width, int height, const float4* result, const float* lost, float* image) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const float4 own = result[pixel.index];
    store3(image + 3 * pixel.index, xyz(own) * (1 + own.w * clip(lost[pixel.index], 0.0f, RETURN_GAIN)));
}

// At the size of the statistics.
extern "C" __global__ void unexpose(int width, int height, int level_width, const float* mean, const float* image,
                                    float exposure, float* out) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    for (int c = 0; c < 3; ++c) {
        const float input = mean[3 * pixel.index + c], value = image[3 * at(pixel.x, pixel.y, level_width) + c];
        const bool changed = value != input * exposure && fabsf(input * exposure) < LARGEST_COLOR;
        out[3 * pixel.index + c] = changed ? value / exposure : input;
    }
}
