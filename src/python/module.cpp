// The extension module `fermata._core`. `fermata/_core.pyi` describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fermata/checksum.hpp"
#include "fermata/schedule.hpp"
#include "python/loader_worker.hpp"
#include "python/python_run.hpp"

namespace fermata::python {
namespace {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void raiseAsExit(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const nb::python_error&) {
    throw;
  } catch (const nb::builtin_exception&) {
    throw;
  } catch (const std::exception& error) {
    const nb::object exit = nb::module_::import_("fermata.errors")
                                .attr("exit_with")(exitStatusFor(error), nb::bytes(error.what()));
    PyErr_SetObject(exit.type().ptr(), exit.ptr());
  }
}

void bindSignals(nb::module_& module) {
  // A fork's child still has the object, so it can't be left to Python's reference count.
  static auto& handlers = *new std::optional<SignalHandlers>;
  module.def("catch_signals", [] {
    if (handlers) {
      handlers->obey({});
    } else {
      handlers.emplace();
    }
  });
  module.def("release_signals", [] {
    const StopSource follower;
    handlers.reset();
    return follower.token().reason().signal;
  });
}

/// Most of a load's time goes to faults in fresh memory, which huge pages make much rarer. NumPy
/// asks for them too. Neighbouring tensors share them, so the range is rounded outwards.
void preferHugePages(std::span<std::byte> memory) {
  constexpr std::size_t kLeastForHugePages = 1 << 18;
  if (memory.size() < kLeastForHugePages) return;
  const std::size_t intoPage = reinterpret_cast<std::uintptr_t>(memory.data()) % ::getpagesize();
  ::madvise(memory.data() - intoPage, memory.size() + intoPage, MADV_HUGEPAGE);
}

void bindGeneration(nb::module_& module) {
  const auto read = [](const Generation& saved, const std::string& name) {
    const std::string content = [&] {
      const nb::gil_scoped_release released;
      return saved.read(name);
    }();
    return nb::bytes(content.data(), content.size());
  };
  const auto readRanges = [](const Generation& saved, const std::string& name,
                             const std::vector<std::pair<std::uint64_t, Memory>>& ranges) {
    std::vector<ReadTarget> targets;
    targets.reserve(ranges.size());
    for (const auto& [offset, memory] : ranges) {
      targets.push_back({offset, spanOf(memory), deviceOf(memory)});
      if (targets.back().device == nullptr) preferHugePages(targets.back().memory);
    }
    saved.readRanges(name, targets);
  };
  const auto forLater = [](Generation saved) {
    saved.load.reset();
    return saved;
  };
  nb::class_<Generation>(module, "Generation")
      .def_ro("directory", &Generation::directory)
      .def("has", [](const Generation& saved,
                     const std::string& name) { return saved.files.contains(name); })
      .def("read", read)
      .def("read_ranges", readRanges, WithoutGil())
      .def("for_later", forLater);
}

void bindOptions(nb::module_& module) {
  nb::class_<StoreOptions>(module, "StoreOptions")
      .def_rw("lock_wait", &StoreOptions::lockWait)
      .def_rw("keep_last", &StoreOptions::keepLast)
      .def_rw("snapshot_bytes", &StoreOptions::snapshotBytes);
  nb::class_<Ranks>(module, "Ranks")
      .def_rw("rank", &Ranks::rank)
      .def_rw("count", &Ranks::count)
      .def_rw("on_this_machine", &Ranks::onThisMachine);
  using Only = std::optional<std::vector<Path>>;
  nb::class_<MirrorOptions>(module, "MirrorOptions")
      .def_prop_rw(
          "destination",
          [](const MirrorOptions& options) { return nb::bytes(options.destination.c_str()); },
          [](MirrorOptions& options, const nb::bytes& text) { options.destination = text.c_str(); })
      .def_rw("timeout", &MirrorOptions::timeout)
      .def("attach", [](MirrorOptions& options, const Path& name, Path path, bool isSelected) {
        options.attachments[name] = {.path = std::move(path),
                                     .only = isSelected ? Only(std::in_place) : Only()};
      });
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def_rw("save_every", &RunOptions::saveEvery)
      .def_rw("save_interval", &RunOptions::saveInterval)
      .def_rw("keep_every", &RunOptions::keepEvery)
      .def_rw("time_limit", &RunOptions::timeLimit)
      .def_rw("stop_file", &RunOptions::stopFile)
      .def_rw("grace", &RunOptions::grace)
      .def_rw("state_bytes", &RunOptions::stateBytes)
      .def_rw("ranks", &RunOptions::ranks)
      .def_rw("store", &RunOptions::store)
      .def_rw("mirror", &RunOptions::mirror)
      .def("watch_notices", [](RunOptions& options, std::string_view cloud) {
        options.notices.cloud = parseCloud(cloud);
      });
}

void bindRun(nb::module_& module) {
  const auto construct = [](PythonRun* run, Path folder, const RunOptions& options,
                            nb::callable save, nb::callable load, nb::callable log,
                            nb::callable agree) {
    new (run)
        PythonRun(std::move(folder),
                  {std::move(save), std::move(load), std::move(log), std::move(agree)}, options);
  };
  nb::class_<PythonRun>(module, "Run")
      .def("__init__", construct)
      .def("after_update", &PythonRun::afterUpdate)
      .def("after_other_work", &PythonRun::afterOtherWork)
      .def("finish", &PythonRun::finish)
      .def("close", &PythonRun::close)
      .def("select", &PythonRun::select)
      .def("guard_exit", &PythonRun::guardExit)
      .def("request_stop", [](PythonRun& run, int signal) { run.stop().requestStop(signal); })
      .def("request_save", [](PythonRun& run) { run.stop().requestSave(); })
      .def("stop_reason", [](PythonRun& run) { return run.stop().token().reason().name(); })
      .def_prop_ro("stop_requested", &PythonRun::stopRequested)
      .def_prop_ro("updates", &PythonRun::updates);
}

std::string checksumOf(const Memory& memory) {
  Checksum checksum;
  checksum.append(spanOf(memory));
  return checksum.hex();
}

}  // namespace
}  // namespace fermata::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro is nanobind's.
NB_MODULE(_core, module) {
  using namespace fermata::python;
  nb::set_leak_warnings(false);  // A run that a traceback refers to lives to the very end.
  nb::register_exception_translator(raiseAsExit);
  module.attr("version") = FERMATA_VERSION;
  module.def("checksum", checksumOf, WithoutGil());
  module.def("follow_parent", followParent);
  module.def("parse_duration", fermata::parseDuration);
  bindSignals(module);
  bindGeneration(module);
  bindOptions(module);
  bindRun(module);
}
