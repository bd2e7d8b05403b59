#include "support/emulation/machine.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>
#include <string>

namespace fermata::emulation {
namespace {

Machine machineFromEnvironment() {
  const std::map<std::string, std::int64_t Machine::*> fields{
      {"gpus", &Machine::gpus},
      {"driver", &Machine::driver},
      {"cublas", &Machine::cublas},
      {"nccl", &Machine::nccl},
      {"kernelImages", &Machine::kernelImages},
      {"capability", &Machine::capability},
      {"compiledFor", &Machine::compiledFor},
      {"dry", &Machine::dry},
      {"memory", &Machine::memory},
      {"reversed", &Machine::reversed},
      {"failedCall", &Machine::failedCall},
      {"stallingGroup", &Machine::stallingGroup},
      {"stalledGpu", &Machine::stalledGpu},
      {"brokenGpu", &Machine::brokenGpu},
      {"unconnectedGroup", &Machine::unconnectedGroup},
      {"failedRankCall", &Machine::failedRankCall},
      {"hangingCall", &Machine::hangingCall},
      {"faultingKernel", &Machine::faultingKernel}};
  const char* given = std::getenv("FERMATA_EMULATE");
  std::istringstream in(given != nullptr ? given : "");
  Machine described;
  for (std::string name; std::getline(in >> std::ws, name, '=');) {
    require(fields.contains(name) && in >> described.*fields.at(name),
            "FERMATA_EMULATE is FIELD=NUMBER, for fields of Machine, parted by spaces");
  }
  return described;
}

void requireNoLeak() { require(counts().resources == 0, "every resource is freed"); }

}  // namespace

Machine& machine() {
  static Machine present = (std::atexit(requireNoLeak), machineFromEnvironment());
  return present;
}

Counts& counts() {
  static Counts present;
  return present;
}

int& currentDevice() {
  thread_local int present = 0;
  return present;
}

std::unique_lock<std::recursive_mutex> lockMachine() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

void reboot(const Machine& next) {
  requireNoLeak();
  machine() = next;
  counts() = {};
}

bool isOmitted(const char* file, int line) {
  static const char* const omitted = std::getenv("FERMATA_EMULATE_OMIT");
  if (omitted == nullptr) return false;
  static const std::string name = "/" + std::string(omitted, std::strcspn(omitted, ":"));
  static const int number = std::stoi(omitted + name.size());
  return line == number && std::string_view(file).ends_with(name);
}

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "The emulation of CUDA requires that %s\n", rule);
  std::abort();
}

}  // namespace fermata::emulation
