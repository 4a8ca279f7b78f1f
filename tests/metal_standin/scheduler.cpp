// Runs a compiled kernel's threads as fibers, each up to its next barrier in turn. Every other threadgroup
// takes them in reverse, so that a missing barrier shows in either direction.

#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdlib>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace {

constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = 64 << 10;

struct Scheduler {
  unsigned thread_index;
  void (*barrier)();
};

using Entry = void (*)(Scheduler*, void** arguments, unsigned group);

// After a fiber's start, these switch without the system call that swapcontext makes.
jmp_buf dispatcher, fibers[kMostThreads];
unsigned fibers_started, threads_returned, group;
Entry entry;
void** arguments;

void yield();
Scheduler scheduler{0, yield};

void yield() {
  if (!_setjmp(fibers[scheduler.thread_index])) _longjmp(dispatcher, 1);
}

void fiber_loop() {
  for (;;) {
    yield();
    entry(&scheduler, arguments, group);
    ++threads_returned;
  }
}

void start_fiber(unsigned index) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = std::malloc(kStackBytes);
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, fiber_loop, 0);
  scheduler.thread_index = index;
  if (!_setjmp(dispatcher)) setcontext(&context);
}

void resume(unsigned index) {
  scheduler.thread_index = index;
  if (!_setjmp(dispatcher)) _longjmp(fibers[index], 1);
}

// Whether all threads returned together.
bool run_group(unsigned threads) {
  for (threads_returned = 0; threads_returned == 0;) {
    for (unsigned i = 0; i < threads; ++i) resume(group % 2 ? threads - 1 - i : i);
  }
  return threads_returned == threads;
}

// Apple's GPUs flush subnormal floats, as inputs and as results.
class FlushingSubnormals {
 public:
#if defined(__x86_64__)
  FlushingSubnormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040); }
  ~FlushingSubnormals() { _mm_setcsr(saved_); }
#else
  FlushingSubnormals() : saved_(__builtin_arm_rsr64("fpcr")) {
    __builtin_arm_wsr64("fpcr", saved_ | 1 << 24);
  }
  ~FlushingSubnormals() { __builtin_arm_wsr64("fpcr", saved_); }
#endif

 private:
  std::uint64_t saved_;
};

}  // namespace

// Returns false if some threads returned while others waited at a barrier. Not for two callers at once.
extern "C" bool dispatch(Entry kernel, void** bound, unsigned groups, unsigned threads) {
  const FlushingSubnormals flushing;
  while (fibers_started < threads) start_fiber(fibers_started++);
  entry = kernel;
  arguments = bound;
  for (group = 0; group < groups; ++group) {
    if (!run_group(threads)) {
      fibers_started = 0;  // those left waiting cannot be used again
      return false;
    }
  }
  return true;
}
