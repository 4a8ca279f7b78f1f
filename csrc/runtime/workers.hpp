// A crew of threads that all run one job at a time.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace gemm_ext {

class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    post(nullptr, kQuit);
    for (auto& thread : threads_) thread.join();
  }

  // Runs job(0) in this thread and job(1) to job(count - 1) in others, then rethrows one of their exceptions.
  // A job that has not started when job(0) ends is dropped, so they must draw their work from a common
  // supply. Not reentrant.
  void run(int count, const std::function<void(int)>& job) {
    while (int(threads_.size()) < count - 1) threads_.emplace_back(&Workers::serve, this);
    if (count > 1) post(&job, count - 1);
    attempt(job, 0);
    for (int left = vacancies_.exchange(0); finished_ != count - 1 - left;) std::this_thread::yield();
    finished_ = 0;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  static constexpr int kQuit = -1;
  // Waking a thread costs as much as copying a megabyte, and a product's transfers come in quick succession.
  static constexpr std::chrono::microseconds kAlertFor{1000};

  void post(const std::function<void(int)>* job, int vacancies) {
    {
      std::lock_guard lock(mutex_);
      job_ = job;
      vacancies_ = vacancies;
    }
    posted_.notify_all();
  }

  void serve() {
    while (true) {
      const auto bedtime = std::chrono::steady_clock::now() + kAlertFor;
      while (!vacancies_ && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      if (!vacancies_) {
        std::unique_lock lock(mutex_);
        posted_.wait(lock, [&] { return vacancies_ != 0; });
      }
      int place = vacancies_;
      while (place > 0 && !vacancies_.compare_exchange_weak(place, place - 1)) continue;
      if (place == kQuit) return;
      if (place == 0) continue;
      attempt(*job_, place);
      ++finished_;
    }
  }

  void attempt(const std::function<void(int)>& job, int place) {
    try {
      job(place);
    } catch (...) {
      std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable posted_;
  const std::function<void(int)>* job_ = nullptr;
  std::atomic<int> vacancies_{0}, finished_{0};
  std::exception_ptr failure_;
};

}  // namespace gemm_ext
