// One path, a bounce at a time.
#pragma once
#include "shading.cuh"

constexpr float OFFSET = 2e-4f;  // of a new ray from its surface

struct Sample { V color, albedo, normal; };
struct Path {
    Ray ray;
    V weight;
    float pdf;    // of the ray's direction; 0 if no lamp was sampled in its place
    int bounces;
    int channel;  // the one that dispersion chose, or -1
    bool guided, in_skin;
    Sample found;
};

FN Path from_camera(const Scene& s, Sampler& sampler, int x, int y, int size, float opening, float shutter) {
    V u = next(sampler), lens = next(sampler), within = u - grey(0.5f);
    if (s.blur > 0) within = polar(0, u.y) * (s.blur * sqrtf(-2 * logf(1 - 0.995f * u.x)));
    V aim = s.ahead + s.right * ((x + 0.5f + within.x) / size * 2 - 1) - s.up * ((y + 0.5f + within.y) / size * 2 - 1);
    V offset = out_of(frame_of(s.ahead), polar(0, lens.y)) * (s.aperture * sqrtf(lens.x));
    // A spectral renderer's sample carries a hue, which averages to white.
    V hue = {cosf(2 * PI * lens.z), cosf(2 * PI * (lens.z + 1.f / 3)), cosf(2 * PI * (lens.z + 2.f / 3))};
    float time = opening + shutter * u.z;
    return {{s.eye + offset + s.shake * time, unit(aim * s.focus - offset), time}, grey(1) + hue * s.spectral, 0, 0, -1};
}

FN int light_count(const Scene& s) { return s.lamps + (largest(s.sunlight) > 0); }
FN float power_heuristic(float own, float other) { return 1 / (1 + (other / own) * (other / own)); }

FN void gather(const Scene& s, Path& path, V light, int bounces) {
    if (bounces < s.first_bounce) return;
    light = light * path.weight;
    float most = largest(light);
    path.found.color = path.found.color + light * (bounces > 1 && most > s.clamp ? s.clamp / most : 1);
}

FN void guide(Path& path, V albedo, V normal) {
    if (path.guided) return;
    path.found.albedo = path.bounces ? albedo * lesser(greater(path.weight, grey(0)), grey(1)) : albedo;
    path.found.normal = normal;
    path.guided = true;
}

FN void reach_sky(const World& w, Path& path) {
    const Scene& s = w.scene;
    V d = path.ray.direction, sky = s.sky * (0.6f + 0.5f * d.y);
    if (s.film != OPAQUE_FILM && path.bounces == 0) return;
    if (s.sky_texture > 0) {
        V pattern = look_up(w, s.sky_texture, V{atan2f(d.x, d.z) / PI, d.y * 0.4f, 0}).color;
        sky = sky * (grey(0.15f) + pattern * pattern * 3);
    }
    if (s.sun_caustics && path.pdf == 0 && dot(d, s.sun) > 1 - s.sun_radius * s.sun_radius / 2)
        sky = sky + s.sunlight * (1 / (PI * s.sun_radius * s.sun_radius));
    gather(s, path, sky, path.bounces);
    guide(path, s.lamp_albedo > 1 ? lesser(sky, grey(1)) : grey(s.lamp_albedo > 0), grey(0));
}

FN void sample_light(const World& w, Path& path, Sampler& sampler, const Surface& at, V u) {
    const Scene& s = w.scene;
    int choices = light_count(s), chosen = int(u.z * choices);
    if (!choices) return;
    Ray ray = path.ray;
    bool sun = chosen == s.lamps;
    ray.direction = sun ? within_cap(s.sun, s.sun_radius * s.sun_radius / 2, u) : toward_lamp(w.parts[chosen], ray.origin, u);
    float pdf, distance = FAR;
    V light = reflectance(at, ray.direction, pdf);
    if (sun) {
        light = light * s.sunlight * (choices * fminf(1, 2500 / (pdf * pdf)));  // No glints from mirrors.
    } else {
        const Part& lamp = w.parts[chosen];
        Span span = span_of_part(lamp, ray);
        float own = lamp_pdf(lamp, ray, span.near) / choices;
        if (!(span.near <= span.far && span.near > 0)) return;
        light = light * w.materials[lamp.material].first * (power_heuristic(own, pdf) / own);
        distance = 0.999f * span.near;
    }
    if (largest(light) > 0 && !scatters(w, ray, sampler, distance) && intersect(w, ray, distance, true) < 0)
        gather(s, path, light, path.bounces + 1);
}

FN void refract(Path& path, const Surface& at, const Material& m, bool thin, V point, V u, float chance) {
    if (m.dispersion > 0 && path.channel < 0) {
        path.channel = int(3 * chance);
        path.weight = path.weight * axis(path.channel) * 3;
    }
    float index = thin ? 1.001f : m.refraction + m.dispersion * path.channel;
    path.ray.direction = through_glass(at, u, at.outside || thin ? 1 / index : index, path.weight);
    path.ray.origin = point + at.face * (dot(path.ray.direction, at.face) > 0 ? OFFSET : -OFFSET);
    path.pdf = 0;
}

// Takes the path to its next vertex. False once it has ended.
FN bool advance(const World& w, Path& path, Sampler& sampler) {
    const Scene& s = w.scene;
    float distance = FAR;
    int hit = intersect(w, path.ray, distance, false);
    bool in_medium = !path.in_skin && scatters(w, path.ray, sampler, distance);
    if (s.film == COVERAGE) {
        path.found.color = grey(in_medium || hit >= 0);
        return false;
    }
    if (!in_medium && hit < 0) {
        if (!path.in_skin) reach_sky(w, path);
        return false;
    }

    V point = path.ray.origin + path.ray.direction * distance, u = next(sampler), choice = next(sampler), chance = next(sampler);
    const Part& part = w.parts[in_medium ? 0 : hit];
    const Material& m = w.materials[part.material];
    Surface at = {MEDIUM, s.medium_color};
    if (!in_medium) at = surface_at(w, part, path.ray, point);
    if (path.in_skin) {
        if (at.kind != SKIN) return false;
        at.kind = MATTE;
        path.in_skin = false;
    }
    if (at.kind == LAMP) {
        bool sampled = hit < s.lamps && path.pdf > 0;
        float share = sampled ? power_heuristic(path.pdf, lamp_pdf(part, path.ray, distance) / light_count(s)) : 1;
        gather(s, path, at.color * share, path.bounces);
        guide(path, s.lamp_albedo > 1 ? lesser(at.color, grey(1)) : grey(s.lamp_albedo), at.frame.z);
        return false;
    }

    bool shiny = at.kind == GLASS || at.kind == METAL, last = path.bounces >= s.last_bounce;
    if (last || !(shiny && at.roughness < 0.02f && s.see_through && path.bounces < 3))
        guide(path, shiny && !s.metal_albedo ? grey(1) : at.color, at.frame.z);
    if (last) return false;
    if (path.bounces == 0) at.diffuse = s.diffuse, at.glossy = s.glossy;

    if (at.kind == SKIN) {
        constexpr float SHEEN = 0.15f;
        if (chance.x > SHEEN) {
            path.ray = under_skin(at, m.reach, point, path.ray.time, u, path.weight);
            return path.in_skin = true;
        }
        at.kind = COATED;
        at.glossy /= SHEEN;
    }
    if (at.kind == MATTE && chance.z < m.translucency) {
        at.face = at.face * -1;
        at.frame.z = at.frame.z * -1;
    }
    if (at.kind == GLASS) {
        refract(path, at, m, part.shape == QUAD, point, u, chance.x);
    } else {
        at.specular_share = at.kind == MATTE ? 0 : at.kind == METAL ? 1 : 0.2f + 0.7f * grazing(at.out.z);
        path.ray.origin = point + at.face * OFFSET;
        sample_light(w, path, sampler, at, choice);
        path.ray.direction = scatter(at, u);
        V reflected = reflectance(at, path.ray.direction, path.pdf);
        if (!(path.pdf > 0 && largest(reflected) > 0)) return false;
        path.weight = path.weight * reflected * (1 / path.pdf);
    }
    float survival = ++path.bounces < 4 ? 1 : fminf(largest(path.weight), 0.95f);
    path.weight = path.weight * (1 / survival);
    return chance.y < survival;
}
