// A path tracer for random training scenes. One thread keeps one pixel's statistics, and one block an 8x8 tile.
#include "paths.cuh"

// As JOB in __init__.py.
struct Job { int scene, samples, batch_length, sampler, seed, uneven; float threshold, opening, shutter; };
struct Store { const Scene* scenes; const Part* parts; const Node* nodes; const Material* materials; const Texel* atlas; int textures; };
constexpr int CHANNELS = 27, TILE = 8;

// Welford's running mean and scatter, of weighted values.
struct Moments { Sample mean; V squares, products; float albedo, normal, weight, count; };

FN void add(Moments& m, const Sample& value, float weight) {
    m.weight += weight;
    m.count++;
    float share = m.count > 1 ? weight / m.weight : 1, rest = weight * (1 - share);
    V color = value.color - m.mean.color, albedo = value.albedo - m.mean.albedo, normal = value.normal - m.mean.normal;
    m.mean = {m.mean.color + color * share, m.mean.albedo + albedo * share, m.mean.normal + normal * share};
    m.squares = m.squares + color * color * rest;
    m.products = m.products + V{color.y * color.z, color.x * color.z, color.x * color.y} * rest;
    m.albedo += dot(albedo, albedo) * rest;
    m.normal += dot(normal, normal) * rest;
}

// The mean of the samples that took the running mean from `before` to `after`, and are 1 / `stretch` of them all.
FN Sample latest_batch(const Sample& before, const Sample& after, float stretch) {
    return {before.color + (after.color - before.color) * stretch, before.albedo + (after.albedo - before.albedo) * stretch,
            before.normal + (after.normal - before.normal) * stretch};
}

FN void write(float*& out, int stride, V value) {
    out[0] = value.x, out[stride] = value.y, out[2 * stride] = value.z;
    out += 3 * stride;
}

FN void write_noise(float*& out, int stride, const Moments& m) {
    float of_mean = m.count > 1 ? 1 / ((m.count - 1) * m.weight) : 0;
    write(out, stride, m.squares * of_mean);
    write(out, stride, m.products * of_mean);
    write(out, stride, V{m.albedo * of_mean, m.normal * of_mean, m.count});
}

FN unsigned interleave(int x, int y) {
    unsigned bits = 0;
    for (int i = 0; i < 9; i++) bits |= (x >> i & 1) << 2 * i | (y >> i & 1) << (2 * i + 1);
    return bits;
}

// An uneven job is cut into four rectangles, with from all of its samples to one in 128.
FN int samples_at(const Job& job, int x, int y, int size) {
    if (!job.uneven) return job.samples;
    unsigned bits = mix_bits(job.seed), corner = (x > fraction(bits) * size) + 2 * (y > fraction(bits << 12) * size);
    return 1 + ((job.samples - 1) >> (mix_bits(bits + corner) % 4 * (1 + bits % 2) + bits % 3 / 2));
}

// Adaptive sampling ends a batch once its mean is known to within a share of the pixel's colour.
FN bool converged(const Job& job, const Moments& samples, int in_batch) {
    float allowed = job.threshold * sum(samples.mean.color);
    return job.threshold > 0 && in_batch % 8 == 0 && 3 * sum(samples.squares) <= allowed * allowed * samples.count * in_batch;
}

FN void trace_pixel(const Store& store, const Job& job, int x, int y, int size, float* out) {
    const Scene& s = store.scenes[job.scene];
    World w = {s, store.parts + s.first_part, store.nodes + s.first_node, store.materials + s.first_material, store.atlas, store.textures};
    bool shared = job.sampler == BLUE_NOISE;
    unsigned first = shared ? interleave(x, y) * job.samples : 0, end = first + samples_at(job, x, y, size);
    Sampler sampler = {mix_bits(mix_bits(job.seed) + (shared ? 0 : y * size + x)), first, 0, job.sampler != INDEPENDENT};
    Moments samples = {}, batches = {};
    Sample before = {};
    Path path;
    int in_batch = 0;
    for (bool alive = false; sampler.index < end;) {  // One bounce a turn, so that a warp's lanes stay busy.
        if (!alive) {
            sampler.dimension = 0;
            path = from_camera(s, sampler, x, y, size, job.opening, job.shutter);
        }
        if ((alive = advance(w, path, sampler))) continue;

        if (!(fabsf(sum(path.found.color)) < 1e9f)) path.found.color = grey(0);
        add(samples, path.found, 1);
        sampler.index++, in_batch++;
        if (in_batch < job.batch_length && sampler.index < end && !converged(job, samples, in_batch)) continue;
        add(batches, latest_batch(before, samples.mean, samples.count / in_batch), in_batch);
        sampler.index += job.batch_length - in_batch;
        before = samples.mean, in_batch = 0;
    }
    out += y * size + x;
    write(out, size * size, samples.mean.color);
    write(out, size * size, samples.mean.albedo);
    write(out, size * size, samples.mean.normal);
    write_noise(out, size * size, samples);
    write_noise(out, size * size, batches);
}

#ifdef __CUDACC__
extern "C" __global__ void __launch_bounds__(TILE * TILE, 10) trace(
    const Scene* __restrict__ scenes, const Part* __restrict__ parts, const Node* __restrict__ nodes,
    const Material* __restrict__ materials, const Texel* __restrict__ atlas, const Job* __restrict__ jobs, float* __restrict__ out,
    int textures, int size
) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    trace_pixel({scenes, parts, nodes, materials, atlas, textures}, jobs[blockIdx.z], x, y, size,
                out + size_t(blockIdx.z) * CHANNELS * size * size);
}
#else
extern "C" void trace(
    const Scene* scenes, const Part* parts, const Node* nodes, const Material* materials, const Texel* atlas, const Job* jobs,
    float* out, int textures, int size, int count
) {
    for (long job = 0; job < count; job++)
        for (int pixel = 0; pixel < size * size; pixel++)
            trace_pixel({scenes, parts, nodes, materials, atlas, textures}, jobs[job], pixel % size, pixel / size, size,
                        out + job * CHANNELS * size * size);
}
#endif
