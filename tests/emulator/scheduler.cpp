// Runs a grid one block at a time, with a fiber for each thread. A lane runs until it must wait, and a warp until all
// its lanes wait for the block: as far from lockstep as CUDA allows, so that a missing barrier shows.
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "block.h"

// Saves the callee-saved registers on this stack, and restores them from another.
extern "C" void switch_stack(void** from, void* to);
asm(R"(
    .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

namespace emulator {

constexpr size_t STACK_BYTES = 256 * 1024 + 320;  // The odd size spreads the stacks over the cache.
constexpr int POISON = 0xff, GUARD = 0xfe;        // NaN, and -1.7e38
#ifdef __SANITIZE_ADDRESS__
constexpr size_t GUARD_BYTES = 0;
#else
constexpr size_t GUARD_BYTES = 4096;
#endif

struct Launch : Block {
    void (*kernel)(void**);
    void** arguments;
    bool reverse;
    void* scheduler_stack;
    std::vector<Thread> threads;

    size_t ordered(size_t i, size_t count) const { return reverse ? count - 1 - i : i; }
};

thread_local Launch* current;

void wait_for_scheduler(Block* block) { switch_stack(&block->thread->stack, static_cast<Launch*>(block)->scheduler_stack); }

void run_thread() {
    Launch* launch = current;
    launch->kernel(launch->arguments);
    launch->thread->state = State::DONE;
    wait_for_scheduler(launch);
}

// Wakes each set of lanes that is complete. Returns whether there was one.
bool complete_meetings(Launch& launch, Thread* lanes, int count) {
    unsigned waiting = 0, woken = 0;
    launch.present = 0;
    for (int i = 0; i < count; ++i) {
        waiting |= unsigned(lanes[i].state == State::AT_WARP_BARRIER) << i;
        launch.present |= unsigned(lanes[i].state != State::DONE) << i;
    }
    for (unsigned left = waiting; left; left &= (left - 1) & ~woken) {
        const Thread& first = lanes[__builtin_ctz(left)];
        const unsigned party = first.mask & launch.present;
        bool complete = (party & waiting) == party;
        for (int i = 0; i < count; ++i)
            if (party >> i & 1) complete &= lanes[i].mask == first.mask && lanes[i].operation == first.operation;
        if (complete) woken |= party;
    }
    for (int i = 0; i < count; ++i)
        if (woken >> i & 1) launch.received[i] = lanes[i].sent, lanes[i].state = State::READY;
    if (waiting && !woken) launch.error = "lanes wait for others of their warp that never come";
    return woken;
}

void run_warp(Launch& launch, Thread* lanes, int count) {
    do {
        for (int i = 0; i < count; ++i) {
            launch.thread = &lanes[launch.ordered(i, count)];
            if (launch.thread->state == State::READY) switch_stack(&launch.scheduler_stack, launch.thread->stack);
        }
    } while (complete_meetings(launch, lanes, count));
}

void run_block(Launch& launch, char* stacks) {
    const unsigned count = launch.threads.size(), warps = (count + 31) / 32;
    for (unsigned i = 0; i < count; ++i) {
        void** top = reinterpret_cast<void**>(stacks + (i + 1) * STACK_BYTES);
        top[-1] = nullptr, top[-2] = reinterpret_cast<void*>(run_thread);  // under them, six registers
        const uint3 index = {i % launch.size.x, i / launch.size.x % launch.size.y, i / launch.size.x / launch.size.y};
        launch.threads[i] = {index, int(i % 32), State::READY, 0, 0, {}, top - 8};
    }
    for (bool running = true; running && !launch.error;) {
        for (unsigned i = 0; i < warps; ++i) {
            const unsigned first = 32 * launch.ordered(i, warps);
            run_warp(launch, &launch.threads[first], std::min(32u, count - first));
        }
        running = false, launch.votes = 0;
        for (Thread& thread : launch.threads)
            if (thread.state == State::AT_BLOCK_BARRIER)
                thread.state = State::READY, running = true, launch.votes += thread.sent.words[0];
    }
}

// A module's thread-local storage holds its static shared memory, and its pointer to the block.
struct Storage { char* start; size_t size; };

Storage storage_around(void* address) {
    Storage storage = {static_cast<char*>(address), 0};
    dl_iterate_phdr([](dl_phdr_info* module, size_t, void* data) {
        Storage& found = *static_cast<Storage*>(data);
        char* start = static_cast<char*>(module->dlpi_tls_data);
        for (int i = 0; start && i < module->dlpi_phnum; ++i) {
            const auto& segment = module->dlpi_phdr[i];
            if (segment.p_type == PT_TLS && start <= found.start && found.start < start + segment.p_memsz)
                return found = {start, segment.p_memsz}, 1;
        }
        return 0;
    }, &storage);
    return storage;
}

// `shape` is the grid's size and then the block's. Returns what went wrong, or null.
extern "C" __attribute__((visibility("default"))) const char* run_grid(
    void (*kernel)(void**), Block** (*locate_block)(), void** arguments, const uint3* shape, int shared_bytes, int reverse) {
    Launch launch = {};
    current = &launch;
    const uint3 grid = launch.grid = shape[0], size = launch.size = shape[1];
    launch.kernel = kernel, launch.arguments = arguments, launch.reverse = reverse, launch.wait = wait_for_scheduler;
    launch.threads.resize(size.x * size.y * size.z);

    const size_t stack_bytes = launch.threads.size() * STACK_BYTES;
    void* stacks = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED || posix_memalign(&launch.dynamic_shared, 128, shared_bytes + GUARD_BYTES)) abort();
    unsigned char* guard = static_cast<unsigned char*>(launch.dynamic_shared) + shared_bytes;
    memset(guard, GUARD, GUARD_BYTES);
    const Storage static_shared = storage_around(locate_block());

    const size_t blocks = size_t(grid.x) * grid.y * grid.z;
    for (size_t i = 0; i < blocks && !launch.error; ++i) {
        const size_t block = launch.ordered(i, blocks);
        launch.index = {unsigned(block % grid.x), unsigned(block / grid.x % grid.y), unsigned(block / grid.x / grid.y)};
        memset(launch.dynamic_shared, POISON, shared_bytes);
        memset(static_shared.start, POISON, static_shared.size);
        *locate_block() = &launch;
        run_block(launch, static_cast<char*>(stacks));
    }
    if (std::count(guard, guard + GUARD_BYTES, GUARD) != GUARD_BYTES) launch.error = "a write past the end of shared memory";
    free(launch.dynamic_shared);
    munmap(stacks, stack_bytes);
    return launch.error;
}

}  // namespace emulator
