#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "fermata/workers.hpp"
#include "workers/child.hpp"

namespace fermata {

std::string WorkerResult::ending() const {
  if (cancelled) return "was cancelled";
  if (error) return "failed";
  if (signal == 0) return "exited with " + std::to_string(status);
  return "was killed by " + StopReason{StopReason::Kind::Signal, signal}.name();
}

/// Each running worker has a thread: a task's own, or one that supervises a child.
class WorkerGroup::Impl {
 public:
  using Work = std::variant<Task, ChildProcess>;

  Impl(const StopToken& stop, WorkerOptions options) : stop_(stop), options_(options) {}

  Id add(Work work) {
    const std::lock_guard lock(mutex_);
    workers_[nextId_].work = std::move(work);
    startPending();
    return nextId_++;
  }

  bool anyRunning() {
    const std::lock_guard lock(mutex_);
    return !allEnded();
  }

  std::size_t cancelPending() {
    const std::lock_guard lock(mutex_);
    std::size_t count = 0;
    for (auto& [id, worker] : workers_) {
      if (worker.state != State::Pending) continue;
      end(worker, {.cancelled = true});
      ++count;
    }
    return count;
  }

  bool signal(Id id, int number, bool wholeTree) {
    const std::lock_guard lock(mutex_);
    const Worker& worker = workers_.at(id);
    return worker.child && worker.child->signal(number, wholeTree);
  }

  std::optional<WorkerResult> waitFor(Id id, std::chrono::microseconds time) {
    std::unique_lock lock(mutex_);
    const auto hasEnded = [&] { return workers_.at(id).state == State::Ended; };
    // A longer time would overflow the clock.
    const std::chrono::microseconds longest = std::chrono::years(100);
    if (!changed_.wait_for(lock, std::min(time, longest), hasEnded)) return std::nullopt;
    return collect(workers_.find(id));
  }

  std::vector<WorkerResult> waitForAll() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return allEnded(); });
    std::vector<WorkerResult> results;
    while (!workers_.empty()) results.push_back(collect(workers_.begin()));
    return results;
  }

  void stop() { stop_.requestStop(); }

 private:
  enum class State { Pending, Running, Ended };

  struct Worker {
    Work work;
    State state = State::Pending;
    std::unique_ptr<detail::Child> child;
    std::thread thread;
    WorkerResult result;
  };
  using Workers = std::map<Id, Worker>;

  // The caller of the functions below, except `run`, must hold the lock.

  bool allEnded() const {
    return std::ranges::all_of(
        workers_, [](const auto& entry) { return entry.second.state == State::Ended; });
  }

  void startPending() {
    for (auto& [id, worker] : workers_) {
      if (worker.state != State::Pending) continue;
      if (stop_.token().stopRequested()) {
        end(worker, {.cancelled = true});
      } else if (options_.mostAtOnce == 0 || running_ < options_.mostAtOnce) {
        start(worker);
      }
    }
  }

  void start(Worker& worker) {
    try {
      if (auto* process = std::get_if<ChildProcess>(&worker.work))
        worker.child = std::make_unique<detail::Child>(std::move(*process));
      worker.thread = std::thread([this, &worker] { run(worker); });
      worker.state = State::Running;
      ++running_;
    } catch (...) {
      end(worker, {.error = std::current_exception()});
    }
  }

  void run(Worker& worker) {
    WorkerResult result;
    try {
      if (worker.child) {
        worker.child->supervise(stop_.token(), options_, result);
      } else {
        std::get<Task>(worker.work)(stop_.token());
      }
    } catch (...) {
      result.error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    --running_;
    end(worker, std::move(result));
    startPending();
  }

  void end(Worker& worker, WorkerResult result) {
    worker.child.reset();
    if (result.ended == decltype(result.ended)()) result.ended = std::chrono::steady_clock::now();
    worker.result = std::move(result);
    worker.state = State::Ended;
    changed_.notify_all();
  }

  WorkerResult collect(Workers::iterator entry) {
    Worker worker = std::move(workers_.extract(entry).mapped());
    if (worker.thread.joinable()) worker.thread.join();  // The thread no longer needs the lock.
    return std::move(worker.result);
  }

  StopSource stop_;
  const WorkerOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Workers workers_;
  Id nextId_ = 0;
  std::size_t running_ = 0;
};

WorkerGroup::WorkerGroup(const StopToken& stop, WorkerOptions options)
    : impl_(std::make_unique<Impl>(stop, options)) {}

WorkerGroup::~WorkerGroup() { terminate(); }

WorkerGroup::Id WorkerGroup::add(Task task) { return impl_->add(std::move(task)); }

WorkerGroup::Id WorkerGroup::add(ChildProcess child) {
  // It may be pending while the host changes its working directory.
  if (!child.log.empty()) child.log = std::filesystem::absolute(child.log);
  return impl_->add(std::move(child));
}

bool WorkerGroup::anyRunning() const { return impl_->anyRunning(); }

std::size_t WorkerGroup::cancelPending() { return impl_->cancelPending(); }

bool WorkerGroup::signal(Id child, int number, bool wholeTree) {
  return impl_->signal(child, number, wholeTree);
}

WorkerResult WorkerGroup::wait(Id worker) {
  return waitFor(worker, std::chrono::microseconds::max()).value();
}

std::optional<WorkerResult> WorkerGroup::waitFor(Id worker, std::chrono::microseconds time) {
  return impl_->waitFor(worker, time);
}

std::vector<WorkerResult> WorkerGroup::waitForAll() { return impl_->waitForAll(); }

std::vector<WorkerResult> WorkerGroup::terminate() {
  impl_->stop();
  return waitForAll();
}

}  // namespace fermata
