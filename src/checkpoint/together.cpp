#include "checkpoint/together.hpp"

#include <exception>

#include "fermata/errors.hpp"

namespace fermata::detail {

Ballot together(const Ranks& ranks, const std::function<void(Ballot&)>& work) {
  constexpr std::size_t kStatusMark = 1;
  Ballot mine;
  if (ranks.count == 1) {
    work(mine);
    return mine;
  }
  std::exception_ptr error;
  try {
    work(mine);
  } catch (const Stopped&) {
    mine.end();
  } catch (const std::exception& failure) {
    error = std::current_exception();
    mine.marks[kStatusMark] = exitStatusFor(failure);
  } catch (...) {
    error = std::current_exception();
    mine.marks[kStatusMark] = kExitFailure;
  }
  Ballot all;
  try {
    all = ranks.peers->agreeWithAll(mine);
  } catch (...) {
    if (!error) throw;  // The first failure is the one to report.
  }
  if (error) std::rethrow_exception(error);
  if (all.marks[kStatusMark] != 0) throw PeerFailed(all.marks[kStatusMark]);
  if (all.ends()) throw Stopped();
  return all;
}

}  // namespace fermata::detail
