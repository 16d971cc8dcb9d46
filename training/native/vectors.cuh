// Vectors, frames and random numbers. Like training's other kernels, they compile with NVRTC and with g++.
#pragma once
#ifdef __CUDACC__
#define FN __device__ __forceinline__
FN unsigned reverse_bits(unsigned v) { return __brev(v); }
#else
#include <math.h>
#define FN static inline
#define fminf lesser  // The library's are calls, and several times slower.
#define fmaxf greater
FN float lesser(float a, float b) { return a < b ? a : b; }
FN float greater(float a, float b) { return a > b ? a : b; }
FN unsigned reverse_bits(unsigned v) {
    v = (v >> 1 & 0x55555555u) | (v & 0x55555555u) << 1;
    v = (v >> 2 & 0x33333333u) | (v & 0x33333333u) << 2;
    return __builtin_bswap32((v >> 4 & 0x0f0f0f0fu) | (v & 0x0f0f0f0fu) << 4);
}
#endif

constexpr float PI = 3.14159265f, FAR = 1e4f;

struct V { float x, y, z; };
FN V grey(float s) { return {s, s, s}; }
FN V operator+(V a, V b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
FN V operator-(V a, V b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
FN V operator*(V a, V b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
FN V operator*(V a, float s) { return {a.x * s, a.y * s, a.z * s}; }
FN float dot(V a, V b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
FN V cross(V a, V b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
FN V unit(V a) { return a * (1 / sqrtf(dot(a, a) + 1e-30f)); }
FN V lesser(V a, V b) { return {fminf(a.x, b.x), fminf(a.y, b.y), fminf(a.z, b.z)}; }
FN V greater(V a, V b) { return {fmaxf(a.x, b.x), fmaxf(a.y, b.y), fmaxf(a.z, b.z)}; }
FN V inverse(V a) { return {1 / a.x, 1 / a.y, 1 / a.z}; }
FN float largest(V a) { return fmaxf(a.x, fmaxf(a.y, a.z)); }
FN float least(V a) { return fminf(a.x, fminf(a.y, a.z)); }
FN float sum(V a) { return a.x + a.y + a.z; }
FN V axis(int i) { return {float(i == 0), float(i == 1), float(i == 2)}; }

struct Frame { V x, y, z; };
FN Frame frame_of(V z) {
    V x = unit(cross(axis(fabsf(z.y) < 0.9f ? 1 : 0), z));
    return {x, cross(z, x), z};
}
FN V into(const Frame& f, V a) { return {dot(f.x, a), dot(f.y, a), dot(f.z, a)}; }
FN V out_of(const Frame& f, V a) { return f.x * a.x + f.y * a.y + f.z * a.z; }
FN V polar(float z, float turn) {
    float r = sqrtf(fmaxf(1 - z * z, 0));
    return {r * cosf(2 * PI * turn), r * sinf(2 * PI * turn), z};
}

FN unsigned mix_bits(unsigned v) {
    v = (v ^ v >> 16) * 0x21f0aaadu;
    v = (v ^ v >> 15) * 0x735a2d97u;
    return v ^ v >> 15;
}
FN float fraction(unsigned bits) { return float(bits >> 8) * (1.f / 16777216); }

// Owen's scrambling, of a value whose bits are reversed: each bit flips by a hash of those below it.
FN unsigned scramble(unsigned v, unsigned seed) {
    v += seed;
    v ^= v * 0x6c50b47cu;
    v ^= v * 0xb82f1e52u;
    v ^= v * 0xc7afe638u;
    return v ^ v * 0x8d22f6e6u;
}

enum { INDEPENDENT, SOBOL, BLUE_NOISE };  // With BLUE_NOISE, neighbouring pixels take turns in one Sobol sequence.
struct Sampler { unsigned seed, index, dimension; bool stratified; };

FN unsigned next_bits(Sampler& s) { return mix_bits(mix_bits(s.seed + 0x9e3779b9u * ++s.dimension) ^ mix_bits(s.index)); }

// Three numbers from 0 to 1. If stratified, x and y are so together, and z on its own.
FN V next(Sampler& s) {
    if (!s.stratified) {
        unsigned bits = next_bits(s);
        return {fraction(bits), fraction(mix_bits(bits + 1)), fraction(mix_bits(bits + 2))};
    }
    unsigned key = mix_bits(s.seed + 0x9e3779b9u * ++s.dimension), other = mix_bits(key), index = reverse_bits(s.index);
    unsigned x = reverse_bits(scramble(index, key)), z = reverse_bits(scramble(index, other)), y = x ^ x >> 16;
    y ^= (y & 0xff00ff00u) >> 8;
    y ^= (y & 0xf0f0f0f0u) >> 4;
    y ^= (y & 0xccccccccu) >> 2;
    y ^= (y & 0xaaaaaaaau) >> 1;
    return {fraction(reverse_bits(scramble(x, mix_bits(key + 1)))), fraction(reverse_bits(scramble(y, mix_bits(key + 2)))),
            fraction(reverse_bits(scramble(z, mix_bits(key + 3))))};
}
