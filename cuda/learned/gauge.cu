// The two ends of the gauge. training/networks.py defines it, with the scales and shifts that centre each feature and
// output. The macros come from bcdpy/learned/constants.py and gpu/patches.py.
#include "learned/formulas.cuh"
#include "learned/patch.cuh"

__device__ inline float3 log_deviations(float3 color, Noise noise) {
    return log3(relative_to(color, noise.deviation()) + DEVIATION_FLOOR);
}

// A block owns a patch, and a thread one pixel.
extern "C" __global__ void __launch_bounds__(FEATURE_THREADS)
    gauge_features(int width, int height, int left, int top, const float* __restrict__ color, const float2* noise,
                   const float4* guides, const float* __restrict__ batches, unsigned* features) {
    __shared__ Surroundings<Looks, 1> looks;
    const Image image = {width, height, left, top};
    const Place place(own_warp());
    const Index source = image.source(place.x, place.y);
    const float3 measured = log_deviations(load3(color + 3 * source), load_noise(noise, source));
    const float2 of_guides = load_guides(guides, source).log_deviations();
    const float count = batches[source];

    looks.fill([&](int x, int y) {
        const Index pixel = image.source(x, y);
        const Guides guide = load_guides(guides, pixel);
        return Looks{compress(load3(color + 3 * pixel)), guide.albedo(), guide.normal()};
    });
    __syncthreads();
    const Looks own = looks(place.x, place.y), total = looks.total(place.x, place.y);

    const auto if_known = [&](float log) { return count > 1 ? 0.5f * log + 1.5f : 0.0f; };
    FeatureWriter writer(features, place);
    writer.put(brightness(own.compressed));
    writer.put(detail(own.compressed, total.compressed, COLOR_DETAIL) * 0.5f);
    writer.put(own.albedo * 2 - 1);
    writer.put(detail(own.albedo, total.albedo, ALBEDO_DETAIL) * 0.5f);
    writer.put(own.normal);
    writer.put(detail(own.normal, total.normal, NORMAL_DETAIL) * 0.5f);
    writer.put(each(measured, if_known));
    writer.put(float2{if_known(of_guides.x), if_known(of_guides.y)});
    writer.put(2 * reciprocal(count) - 1);
}

enum Output { OF_COLOR = 0, OF_ALBEDO = 3, OF_NORMAL, APART, TRUST_IN_LOGS, TRUST_IN_DECORRELATION };

// Replaces a pixel's measured noise with one that lies between it and the network's prediction.
__device__ inline void estimate(const Channels& outputs, float3 color, bool known, Noise& noise, Guides& guides) {
    const auto share = [&](Output output) { return sigmoid(2 * outputs.of[output] - 2); };
    const float in_logs = known ? share(TRUST_IN_LOGS) : 0.0f;
    const float in_decorrelation = known ? share(TRUST_IN_DECORRELATION) : 0.0f;
    const auto deviation_of = [&](float output, float measured) {
        const float predicted = 2 * output - 3, log = predicted + in_logs * (measured - predicted);
        return fmaxf(__expf(fminf(log, LARGEST_LOG_DEVIATION)) - DEVIATION_FLOOR, 0.0f);
    };

    const float3 of_color = as_grey_as(color, load3(outputs.of + OF_COLOR)), measured = log_deviations(color, noise);
    const float3 relative = {deviation_of(of_color.x, measured.x), deviation_of(of_color.y, measured.y),
                             deviation_of(of_color.z, measured.z)};
    const float3 deviation = relative * (absolute(color) + KNEE);
    const float3 decorrelation = (noise.decorrelation() - share(APART)) * in_decorrelation + share(APART);
    noise = {deviation * deviation, pair_products(deviation) * (splat(1) - decorrelation)};

    const float2 of_guides = guides.log_deviations();
    guides.given_albedo.w = square(deviation_of(outputs.of[OF_ALBEDO], of_guides.x));
    guides.given_normal.w = square(deviation_of(outputs.of[OF_NORMAL], of_guides.y));
}

// The last layer, and the noise that its outputs stand for. A block owns a patch, and a thread two pixels.
extern "C" __global__ void __launch_bounds__(LAST_THREADS)
    gauge_noise(int width, int height, int left, int top, const unsigned* hidden, const unsigned* features,
                const uint4* weights, const float2* bias, const float* __restrict__ color, const float2* noise,
                const float4* guides, const float* __restrict__ batches, float2* __restrict__ gauged_noise,
                float4* __restrict__ gauged_guides) {
    const Image image = {width, height, left, top};
    const Sums outputs = LastLayer(hidden, features).outputs(weights, bias, 0);
#pragma unroll
    for (int side = 0; side < SIDES; ++side) {
        const Place place = LastLayer::place(side);
        if (!image.holds(place.x, place.y)) continue;
        const Index pixel = at(place.x - left, place.y - top, width);
        const float3 own = load3(color + 3 * pixel);
        Noise own_noise = load_noise(noise, pixel);
        Guides own_guides = load_guides(guides, pixel);
        const float count = batches[pixel];
        if (count < WELL_MEASURED) estimate(outputs.channels(side), own, count > 1, own_noise, own_guides);
        store_noise(gauged_noise, pixel, own_noise);
        gauged_guides[2 * pixel] = own_guides.given_albedo, gauged_guides[2 * pixel + 1] = own_guides.given_normal;
    }
}
