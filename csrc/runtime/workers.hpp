// Threads that help their caller through a numbered run of small tasks.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace gemm_ext {

// A helper may lose its core for milliseconds, as when a BLAS's threads spin. So it yields only between
// tasks, the caller waits for none that holds no task, and the caller takes the tasks that helpers leave.
class Workers {
 public:
  using Task = std::function<void(int64_t)>;

  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() { dismiss(); }

  // Calls task(0) to task(count - 1), which must not throw, and starts helpers to make up `threads` threads.
  // Meanwhile this thread keeps asking steer(n), when the first n tasks have ended, how many may have
  // started. Its last call is steer(count). Not reentrant.
  template <class Steer>
  void run(int64_t count, int threads, const Task& task, Steer steer) {
    if (int(helpers_.size()) >= threads) dismiss();  // the CPU affinity has shrunk, and new ones inherit it
    while (int64_t(helpers_.size()) + 1 < std::min<int64_t>(threads, count))
      helpers_.emplace_back(&Workers::serve, this);
    std::vector<std::atomic<bool>> ended(count);
    task_ = &task, ended_ = ended.data(), first_ = taken_;
    try {
      auto last_progress = Clock::now();
      for (int64_t done = 0;;) {
        for (; done < count && ended[done]; ++done) last_progress = Clock::now();
        const int64_t allowed = first_ + std::min<int64_t>(steer(done), count);
        if (done == count) return;
        const bool lacks_help = taken_ < open_ && taken_ - finished_ < kEnoughHelpers;
        if (allowed > open_) open_ = allowed;
        rouse(1);
        if (!(lacks_help && try_task()) && Clock::now() - last_progress > kPatience)
          std::this_thread::yield();
      }
    } catch (...) {
      finished_ += open_ - taken_.exchange(open_);  // drops those not started
      while (finished_ != taken_) std::this_thread::yield();
      throw;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  // With so many at work, the caller only steers: a task would delay that, and cost Python its cache.
  static constexpr int kEnoughHelpers = 11;
  // Waking a thread costs as much as copying a megabyte, and a product's transfers come in quick succession.
  static constexpr std::chrono::microseconds kAlertFor{1000};
  static constexpr int kWorthWaking = 4;  // tasks that wait
  // After this long without progress, the caller may be keeping a helper from their common core.
  static constexpr std::chrono::microseconds kPatience{300};

  void dismiss() {
    {
      std::lock_guard lock(mutex_);
      quit_ = true;
    }
    roused_.notify_all();
    for (auto& helper : helpers_) helper.join();
    helpers_.clear();
    quit_ = false, asleep_ = calls_ = 0;
  }

  bool try_task() {
    int64_t number = taken_;
    do {
      if (number >= open_) return false;
    } while (!taken_.compare_exchange_weak(number, number + 1));
    (*task_)(number - first_);
    ended_[number - first_] = true;
    ++finished_;
    return true;
  }

  // Never blocks: whoever holds the lock may have lost its core.
  void rouse(int most) {
    if (!asleep_ || open_ - taken_ < kWorthWaking) return;
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    const int count = std::min<int>(most, asleep_);
    asleep_ -= count, calls_ += count;
    lock.unlock();
    count > 1 ? roused_.notify_all() : roused_.notify_one();
  }

  void serve() {
    while (true) {
      for (auto last_task = Clock::now(); Clock::now() - last_task < kAlertFor;) {
        if (try_task()) {
          last_task = Clock::now();
        } else {
          std::this_thread::yield();
        }
      }
      std::unique_lock lock(mutex_);
      ++asleep_;
      roused_.wait(lock, [&] { return calls_ || quit_; });
      if (quit_) return;
      --calls_;
      lock.unlock();
      rouse(asleep_);  // which spares the caller the time that it takes
    }
  }

  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable roused_;
  std::atomic<int> asleep_{0};
  int calls_ = 0;
  bool quit_ = false;

  // Tasks are numbered on from one run to the next, so a helper that comes late takes none by mistake.
  alignas(64) std::atomic<int64_t> open_{0};
  std::atomic<int64_t> taken_{0};
  alignas(64) std::atomic<int64_t> finished_{0};
  alignas(64) int64_t first_ = 0;
  const Task* task_ = nullptr;
  std::atomic<bool>* ended_ = nullptr;
};

}  // namespace gemm_ext
