// What a kernel and the scheduler share: the state of the block that is running on this host thread.
#pragma once

struct uint3 { unsigned x, y, z; };
using dim3 = uint3;

namespace emulator {

enum class State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
struct Message { unsigned words[4]; };

struct Thread {
    uint3 index;
    int lane;
    State state;
    unsigned mask;  // the lanes that it waits for
    int operation;  // what it waits in; lanes that meet must agree
    Message sent;
    void* stack;
};

struct Block {
    uint3 index, size, grid;
    void* dynamic_shared;
    Thread* thread;
    unsigned present;      // the lanes of the running warp that have not returned
    Message received[32];  // what they sent to their last meeting
    int votes;             // how many threads brought a true predicate to the last block barrier
    const char* error;
    void (*wait)(Block*);  // Leaves the thread until the scheduler makes it READY.
};

}  // namespace emulator
