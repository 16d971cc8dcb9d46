// A scene, laid out as in scenes/records.py, and what a ray meets in it.
#pragma once
#include "../native/vectors.cuh"

constexpr int TEXTURE_SIDE = 512, DEEPEST_TREE = 48;
enum { SPHERE, BOX, CYLINDER, QUAD, TRIANGLE };
enum { MATTE, COATED, METAL, GLASS, SKIN, LAMP, MEDIUM };
enum { OPAQUE_FILM, TRANSPARENT_FILM, COVERAGE };

struct alignas(16) Part { Frame to_local; V center, velocity; int shape; V normal[3]; int material, spare[2]; };
struct alignas(16) Node { V low[2], high[2]; int child[2], spare[2]; };
struct Material {
    V first, second, reach;
    float repeat, roughness, patchy, bump, bump_repeat, cut, cut_repeat, translucency, refraction, dispersion;
    int kind, texture, bump_texture, cut_texture;
};
struct Scene {
    V eye, right, up, ahead, shake, sky, sun, sunlight, cloud_center, medium_color;
    float aperture, focus, blur, sun_radius, fog, cloud_radius, cloud_density, clamp, spectral, diffuse, glossy, lamp_albedo;
    int sky_texture, cloud_texture, lamps, first_bounce, last_bounce, film, sun_caustics, see_through, metal_albedo;
    int first_part, first_node, first_material;
};
struct alignas(4) Texel { unsigned char r, g, b, height; };
struct World { const Scene& scene; const Part* parts; const Node* nodes; const Material* materials; const Texel* atlas; int textures; };
struct Ray { V origin, direction; float time; };

FN Texel texel(const World& w, int texture, int x, int y) {
    return w.atlas[(texture % w.textures * TEXTURE_SIDE + (y & (TEXTURE_SIDE - 1))) * TEXTURE_SIDE + (x & (TEXTURE_SIDE - 1))];
}
FN float nearest_height(const World& w, int texture, float u, float v) {
    return texel(w, texture, int(floorf(u * TEXTURE_SIDE)), int(floorf(v * TEXTURE_SIDE))).height * (1.f / 255);
}

struct Pattern { V color; float height; };
FN Pattern look_up(const World& w, int texture, V uv) {
    float x = floorf(uv.x * TEXTURE_SIDE), y = floorf(uv.y * TEXTURE_SIDE);
    float across = uv.x * TEXTURE_SIDE - x, down = uv.y * TEXTURE_SIDE - y;
    Pattern found = {};
    for (int k = 0; k < 4; k++) {
        Texel t = texel(w, texture, int(x) + k % 2, int(y) + k / 2);
        float weight = (k % 2 ? across : 1 - across) * (k / 2 ? down : 1 - down) / 255;
        found = {found.color + V{float(t.r), float(t.g), float(t.b)} * weight, found.height + t.height * weight};
    }
    return found;
}

FN V local_point(const Part& part, V point, float time) { return into(part.to_local, point - part.center - part.velocity * time); }
FN int largest_axis(V p) {
    float x = fabsf(p.x), y = fabsf(p.y), z = fabsf(p.z);
    return x > y && x > z ? 0 : y > z ? 1 : 2;
}

// In metres, projected along the axis that the surface faces: the part's own, or for a triangle the world's.
FN V surface_uv(const Part& part, V point, float time) {
    const Frame& f = part.to_local;
    V metres = point - part.velocity * time;
    int facing = largest_axis(f.z);
    if (part.shape != TRIANGLE) {
        V p = local_point(part, point, time);
        metres = p * V{1 / sqrtf(dot(f.x, f.x)), 1 / sqrtf(dot(f.y, f.y)), 1 / sqrtf(dot(f.z, f.z))};
        facing = part.shape == QUAD ? 2 : largest_axis(p);
    }
    return facing == 0 ? V{metres.z, metres.y, 0} : facing == 1 ? V{metres.x, metres.z, 0} : metres;
}

FN V outward_normal(const Part& part, V p) {
    int facing = largest_axis(p);
    V n = part.shape >= QUAD ? axis(2) : part.shape == SPHERE ? p : p * axis(facing);
    return unit(out_of(part.to_local, part.shape == CYLINDER && facing != 1 ? V{p.x, 0, p.z} : n));
}

struct Span { float near, far; };  // along a ray; empty unless near <= far
FN Span span_of_box(V low, V high, V origin, V per_step) {
    V a = (low - origin) * per_step, b = (high - origin) * per_step;
    return {largest(lesser(a, b)), least(greater(a, b))};
}
FN Span span_of_ball(V origin, V direction) {
    float scale = 1 / dot(direction, direction), middle = -dot(origin, direction) * scale;
    V closest = origin + direction * middle;
    float half = (1 - dot(closest, closest)) * scale;
    return half > 0 ? Span{middle - sqrtf(half), middle + sqrtf(half)} : Span{FAR, -FAR};
}

FN Span span_of_part(const Part& part, const Ray& ray) {
    V o = local_point(part, ray.origin, ray.time), d = into(part.to_local, ray.direction);
    if (part.shape >= QUAD) {
        float t = -o.z / d.z, x = o.x + t * d.x, y = o.y + t * d.y;
        bool inside = part.shape == QUAD ? fabsf(x) < 1 && fabsf(y) < 1 : x > -1e-4f && y > -1e-4f && x + y < 1.0001f;
        return inside ? Span{t, t} : Span{FAR, -FAR};
    }
    Span span = span_of_box(grey(-1), grey(1), o, inverse(d));
    if (part.shape == BOX) return span;
    V keep = {1, float(part.shape == SPHERE), 1};
    Span round = span_of_ball(o * keep, d * keep);
    return {fmaxf(span.near, round.near), fminf(span.far, round.far)};
}

// Shortens `distance` if the ray meets the part sooner, and not at a hole.
FN bool meets(const World& w, const Part& part, const Ray& ray, float& distance) {
    Span span = span_of_part(part, ray);
    if (!(span.near <= span.far && span.far > 0 && span.near < distance)) return false;
    const Material& m = w.materials[part.material];
    for (int k = 0; k < 2; k++) {
        float t = k ? span.far : span.near;
        if (t <= 0 || t >= distance) continue;
        if (m.cut > 0) {
            V uv = surface_uv(part, ray.origin + ray.direction * t, ray.time) * m.cut_repeat;
            if (nearest_height(w, m.cut_texture, uv.x, uv.y) < m.cut) continue;
        }
        distance = t;
        return true;
    }
    return false;
}

// The nearest part within `distance`, or any if that will do, or -1. Lanes descend together, then test parts together.
FN int intersect(const World& w, const Ray& ray, float& distance, bool any) {
    constexpr int DONE = -(1 << 30);
    int stack[DEEPEST_TREE + 1], depth = 1, at = 0, hit = -1;
    stack[0] = DONE;
    V per_step = inverse(ray.direction);
    while (at != DONE) {
        while (at >= 0) {
            const Node node = w.nodes[at];
            Span a = span_of_box(node.low[0], node.high[0], ray.origin, per_step);
            Span b = span_of_box(node.low[1], node.high[1], ray.origin, per_step);
            bool first = fmaxf(a.near, 0) <= fminf(a.far, distance), second = fmaxf(b.near, 0) <= fminf(b.far, distance);
            bool swap = second && (!first || b.near < a.near);
            if (first && second) stack[depth++] = swap ? node.child[0] : node.child[1];
            at = first || second ? (swap ? node.child[1] : node.child[0]) : stack[--depth];
        }
        if (at == DONE) break;
        if (meets(w, w.parts[~at], ray, distance)) hit = ~at;
        at = any && hit >= 0 ? DONE : stack[--depth];
    }
    return hit;
}

// Shortens `distance` if the ray scatters sooner, in the fog or in the cloud.
FN bool scatters(const World& w, const Ray& ray, Sampler& sampler, float& distance) {
    constexpr float FOG_DEPTH = 12;
    const Scene& s = w.scene;
    float nearest = distance;
    if (s.fog > 0) {
        float flight = -logf(1 - fraction(next_bits(sampler))) / s.fog;
        if (flight < FOG_DEPTH) nearest = fminf(nearest, flight);
    }
    if (s.cloud_density > 0) {
        V o = (ray.origin - s.cloud_center) * (1 / s.cloud_radius), d = ray.direction * (1 / s.cloud_radius);
        Span span = span_of_ball(o, d);
        unsigned bits = next_bits(sampler);
        for (float t = fmaxf(span.near, 0);;) {  // delta tracking
            t -= logf(1 - fraction(bits = mix_bits(bits + 1))) / s.cloud_density;
            if (!(t < fminf(span.far, nearest))) break;
            V p = o + d * t, q = p * 0.25f;
            float billow = nearest_height(w, s.cloud_texture, q.x, q.y + q.z) + nearest_height(w, s.cloud_texture, q.z + 0.5f, q.x - q.y);
            if (fraction(bits = mix_bits(bits + 1)) < 3 * (billow - 0.5f - dot(p, p))) nearest = t;
        }
    }
    bool sooner = nearest < distance;
    distance = nearest;
    return sooner;
}
