// The guided method's stages before and after the filter. One thread owns one pixel, unless a kernel says otherwise.
// bcdpy/level.py gives the layout, and the macros come from bcdpy/tuning.py.
#include "pixel.cuh"

__device__ float3 root3(float3 v) { return {sqrtf(v.x), sqrtf(v.y), sqrtf(v.z)}; }

__device__ float4 expose_guide(const float* mean, const float* variance, Index source, float of_mean) {
    const float noise = variance ? sum(greater(load3(variance + 3 * source), splat(0))) * of_mean : 0.0f;
    return with_w(mean ? clip3(load3(mean + 3 * source), -1e4f, 1e4f) : splat(0), fminf(noise, 1e8f));
}

// The statistics in exposed units, mirrored out to the level's size.
extern "C" __global__ void expose(int width, int height, int source_width, int source_height, const float* count,
                                  const float* squared_weights, const float* mean, const float* covariance,
                                  const float* albedo, const float* albedo_variance, const float* normal,
                                  const float* normal_variance, float exposure, float* color, float* noise, float4* guides) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index source = at(mirror(pixel.x, source_width), mirror(pixel.y, source_height), source_width);
    const float of_mean = clip(squared_weights[source] / count[source] / count[source], 0.0f, 1e30f);
    const auto exposed = [&](const float* values) { return load3(values) * exposure * of_mean * exposure; };
    const float3 variance = clip3(exposed(covariance + 6 * source), 0, square(LARGEST_COLOR)), deviation = root3(variance);
    const float3 limit = {deviation.y * deviation.z, deviation.x * deviation.z, deviation.x * deviation.y};
    store3(color + 3 * pixel.index, clip3(load3(mean + 3 * source) * exposure, -LARGEST_COLOR, LARGEST_COLOR));
    store3(noise + 6 * pixel.index, variance);
    store3(noise + 6 * pixel.index + 3, lesser(greater(exposed(covariance + 6 * source + 3), limit * -1), limit));
    guides[2 * pixel.index] = expose_guide(albedo, albedo_variance, source, of_mean);
    guides[2 * pixel.index + 1] = expose_guide(normal, normal_variance, source, of_mean);
}

__device__ void scale_noise(float* out, const float* noise, Index index, float factor) {
    for (int i = 0; i < 3; ++i) {
        const float2 pair = reinterpret_cast<const float2*>(noise)[3 * index + i];
        reinterpret_cast<float2*>(out)[3 * index + i] = {pair.x * factor, pair.y * factor};
    }
}

// The block, of 32x8 pixels, first shares the deviations that its 7x7 neighbourhoods need.
extern "C" __global__ void tame_fireflies(int width, int height, const float* color, const float* noise, float* tamed,
                                          float* tamed_noise) {
    __shared__ float sigma[8 + 6][32 + 6];
    for (int i = threadIdx.y * 32 + threadIdx.x; i < 14 * 38; i += 256) {
        const int x = mirror(blockIdx.x * 32 + i % 38 - 3, width), y = mirror(blockIdx.y * 8 + i / 38 - 3, height);
        sigma[i / 38][i % 38] = sqrtf(sum(load3(noise + 6 * at(x, y, width))) + 1e-12f);
    }
    __syncthreads();
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;

    float around = 0, keep = 1;
#pragma unroll
    for (int i = 0; i < 49; ++i)
        if (i != 24) around += sigma[threadIdx.y + i / 7][threadIdx.x + i % 7] * (1.0f / 48);
    const float own = sigma[threadIdx.y + 3][threadIdx.x + 3];
    float3 value = load3(color + 3 * pixel.index);
    if (own > FIREFLY_EXCESS * around) {  // Otherwise the median cannot matter.
        const float3 median = median3x3(color, pixel.x, pixel.y, width, height), step = value - median;
        if (dot(step, step) < FIREFLY_SIGNIFICANCE * square(own)) {
            keep = fminf(FIREFLY_EXCESS * (around + 1e-3f * fabsf(average(median)) + 1e-5f) / own, 1.0f);
            value = median + step * keep;
        }
    }
    store3(tamed + 3 * pixel.index, value);
    scale_noise(tamed_noise, noise, pixel.index, square(keep));
}

extern "C" __global__ void hold_under_ceiling(int width, int height, const float* color, float ceiling, float* held,
                                              float* noise) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const float3 value = load3(color + 3 * pixel.index);
    const float peak = largest(absolute(value)), share = peak > ceiling ? ceiling / peak : 1.0f;
    store3(held + 3 * pixel.index, value * share);
    if (peak > ceiling) scale_noise(noise, noise, pixel.index, square(share));
}

__device__ float sum2x2(const float* image, int channels, int channel, int x, int y, int coarse_width) {
    const float *top = image + channels * at(2 * x, 2 * y, 2 * coarse_width) + channel, *bottom = top + channels * 2 * coarse_width;
    return (top[0] + bottom[0]) + (top[channels] + bottom[channels]);
}

// One thread owns one value of a row. A bit of `noisy` is set for each channel that holds noise.
extern "C" __global__ void halve(int length, int height, int channels, int noisy, const float* image, float* out) {
    const Pixel value = own_pixel(length, height);
    if (!value.inside) return;
    const int channel = value.x % channels;
    const float total = sum2x2(image, channels, channel, value.x / channels, value.y, length / channels);
    out[value.index] = total * (noisy >> channel & 1 ? 1.0f / 16 : 1.0f / 4);
}

// The mean along one axis, counting only pixels inside the image. One thread owns one value of a row.
extern "C" __global__ void box(int length, int height, int channels, int radius, int vertical, const float* image, float* out) {
    const Pixel value = own_pixel(length, height);
    if (!value.inside) return;
    const int place = vertical ? value.y : value.x / channels, size = vertical ? height : length / channels;
    const int first = -min(radius, place), last = min(radius, size - 1 - place), stride = vertical ? length : channels;
    const float* center = image + value.index;
    float total = 0;
#pragma unroll 6
    for (int i = first; i <= last; ++i) total += center[i * stride];
    out[value.index] = total / (last - first + 1);
}

// At the coarse size.
extern "C" __global__ void compare_scales(int width, int height, const float* fine, const float* coarse, const float* pilot,
                                          float* difference, float* surprise) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    float squares = 0, expected = 1e-9f;
    for (int c = 0; c < 3; ++c) {
        const float step = coarse[3 * pixel.index + c] - sum2x2(fine, 3, c, pixel.x, pixel.y, width) / 4;
        difference[3 * pixel.index + c] = step;
        squares += square(step) * (1.0f / 3), expected += sum2x2(pilot, 6, 3 + c, pixel.x, pixel.y, width) * (1.0f / 48);
    }
    surprise[pixel.index] = squares / expected;
}

extern "C" __global__ void correct_scale(int width, int height, const float* difference, const float* surprise,
                                         const float* pilot, float* fine) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    float3 step = splat(0);
    for (int corner = 0; corner < 4; ++corner) {
        const int x = clamp(pixel.x / 2 + corner % 2 * (pixel.x % 2 * 2 - 1), width / 2);
        const int y = clamp(pixel.y / 2 + corner / 2 * (pixel.y % 2 * 2 - 1), height / 2);
        const float bilinear = (corner % 2 ? 0.25f : 0.75f) * (corner / 2 ? 0.25f : 0.75f);
        const Index source = at(x, y, width / 2);
        step += load3(difference + 3 * source) * (bilinear * MERGE_GAIN / (1 + MERGE_DOUBT * surprise[source]));
    }
    const float3 value = load3(fine + 3 * pixel.index);
    const float3 by_noise = root3(load3(pilot + 6 * pixel.index + 3) + splat(1e-9f)) * MERGE_NOISE_LIMIT;
    const float3 by_color = (absolute(value) + splat(1e-3f)) * MERGE_COLOR_LIMIT;
    const float3 excess = step * (by_noise + by_color) / (by_noise * by_color);
    store3(fine + 3 * pixel.index, value + step / root3(splat(1) + excess * excess));
}

extern "C" __global__ void restore_lamps(int width, int height, const float* filtered, const float* tamed, float* result,
                                         float* magnitude) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index i = 3 * pixel.index;
    const float3 value = load3(result + i) + (load3(tamed + i) - load3(filtered + i));
    store3(result + i, value), store3(magnitude + i, absolute(value));
}

extern "C" __global__ void weigh_light(int width, int height, const float* magnitude, const float* around,
                                       const float* tamed, const float* original, float* light) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index i = 3 * pixel.index;
    store3(light + 2 * i, lesser(load3(original + i) - load3(tamed + i), load3(around + i) * RETURN_LIMIT));
    store3(light + 2 * i + 3, load3(magnitude + i));
}

// At the size of the statistics.
extern "C" __global__ void return_energy(int width, int height, int level_width, const float* mean, const float* result,
                                         const float* light, float exposure, float* image) {
    const Pixel pixel = own_pixel(width, height);
    if (!pixel.inside) return;
    const Index source = at(pixel.x, pixel.y, level_width);
    for (int c = 0; c < 3; ++c) {
        const float gain = 1 + clip(light[6 * source + c] / (light[6 * source + 3 + c] + 1e-4f), 0.0f, RETURN_GAIN);
        const float input = mean[3 * pixel.index + c];
        image[3 * pixel.index + c] = fabsf(input) * exposure < LARGEST_COLOR ? result[3 * source + c] * gain / exposure : input;
    }
}
