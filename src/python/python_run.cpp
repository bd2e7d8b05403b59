#include "python/python_run.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <list>
#include <stdexcept>

#include "fermata/limits.hpp"
#include "python/cuda_memory.hpp"

namespace fermata::python {
namespace nb = nanobind;
namespace {

/// Runs Python code for the component, which chooses the exit status by the type of an exception.
template <class Call>
auto callingPython(const Call& call) {
  const nb::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (!error.matches(nb::module_::import_("fermata.errors").attr("Exit"))) throw;
    const nb::bytes text(error.value().attr("message").attr("encode")("utf-8", "backslashreplace"));
    switch (nb::cast<int>(error.value().attr("code"))) {
      case kExitStopped: throw Stopped();
      case kExitBadInput: throw InputError(text.c_str());
      case kExitSaveFailed: throw SaveError(text.c_str());
      default: throw std::runtime_error(text.c_str());
    }
  }
}

}  // namespace

std::span<std::byte> spanOf(const Memory& memory) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): this is how PyTorch and NumPy give an address.
  return {reinterpret_cast<std::byte*>(std::get<0>(memory)), std::get<1>(memory)};
}

DeviceMemory* deviceOf(const Memory& memory) {
  const int card = std::get<2>(memory);
  return card < 0 ? nullptr : &cudaMemory(card);
}

template <class Work>
void PythonRun::withoutGil(const Work& work) {
  const auto setCaller = [&](std::thread::id caller) {
    const std::lock_guard lock(mutex_);
    caller_ = caller;
  };
  std::exception_ptr error;
  setCaller(std::this_thread::get_id());
  try {
    const nb::gil_scoped_release released;
    work();
  } catch (...) {
    error = std::current_exception();
  }
  setCaller({});
  if (run_) updates_ = run_->updates();
  passOnLog();
  if (error) std::rethrow_exception(error);
}

PythonRun::PythonRun(Path folder, Callbacks callbacks, RunOptions options)
    : callbacks_(std::move(callbacks)), grace_(options.grace) {
  options.signals.reset();
  options.ranks.peers = this;
  options.log = [this](LogLevel level, std::string_view line) { log(level, line); };
  const auto load = [this](const Generation& saved) {
    callingPython([&] { callbacks_.load(nb::cast(saved, nb::rv_policy::reference)); });
  };
  withoutGil([&] {
    run_ = std::make_unique<Run>(
        std::move(folder), [this](Draft& draft) { save(draft); }, load, std::move(options));
  });
  token_ = run_->stop().token();
}

PythonRun::~PythonRun() {
  // A fork's child has none of the run's threads, and would wait for them for ever.
  if (::getpid() != process_)
    static_cast<void>(run_.release());  // NOLINT(bugprone-unused-return-value)
  const nb::gil_scoped_release released;
  run_.reset();
}

Run& PythonRun::open() {
  if (!run_) throw std::logic_error("the run is closed");
  return *run_;
}

bool PythonRun::afterUpdate() {
  bool goesOn = false;
  withoutGil([&] { goesOn = open().afterUpdate(); });
  return goesOn;
}

bool PythonRun::afterOtherWork() {
  bool goesOn = false;
  withoutGil([&] { goesOn = open().afterOtherWork(); });
  return goesOn;
}

int PythonRun::finish() {
  int status = 0;
  withoutGil([&] { status = open().finish(); });
  return status;
}

void PythonRun::close() {
  withoutGil([&] { run_.reset(); });
  callbacks_ = {};  // They refer to this object's owner, and Python can't see that cycle.
}

StopSource& PythonRun::stop() { return open().stop(); }

void PythonRun::select(const std::string& attachment, std::vector<Path> only) {
  if (Mirror* mirror = open().mirror()) mirror->select(attachment, std::move(only));
}

void PythonRun::guardExit(int status) {
  static auto& guards = *new std::list<ExitGuard>;  // They must outlast the interpreter.
  if (grace_.count() > 0)
    guards.emplace_back(token_, ExitGuard::Options{grace_, [status] { return status; }});
}

Ballot PythonRun::agree(const Ballot& mine) {
  using Marks = decltype(mine.marks);
  return {callingPython([&] { return nb::cast<Marks>(callbacks_.agree(mine.marks)); })};
}

void PythonRun::save(Draft& draft) {
  using File = std::tuple<std::string, nb::bytes, std::vector<Memory>>;
  callingPython([&] {
    for (const auto& [name, start, parts] : nb::cast<std::vector<File>>(callbacks_.save())) {
      FileContent content(std::string(start.c_str(), start.size()));
      for (const Memory& part : parts) content.append(spanOf(part), deviceOf(part));
      draft.stage(name, std::move(content));
    }
  });
}

/// A line of the writer's thread waits for the next call of a method.
void PythonRun::log(LogLevel level, std::string_view line) {
  {
    const std::lock_guard lock(mutex_);
    lines_.emplace_back(level, line);
    if (caller_ != std::this_thread::get_id()) return;
  }
  const nb::gil_scoped_acquire gil;
  passOnLog();
}

void PythonRun::passOnLog() {
  std::unique_lock lock(mutex_);
  const auto lines = std::exchange(lines_, {});
  lock.unlock();
  for (const auto& [level, line] : lines) {
    try {
      callbacks_.log(level != LogLevel::Info, nb::bytes(line.data(), line.size()));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("the log of Fermata");  // It must not cost the save.
    }
  }
}

}  // namespace fermata::python
