#include "tools/drill/signal_plan.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace fermata::tools {
namespace {

using When = SavePoint::When;

/// Returns a number from 0 to below 1. It is the same with every standard library.
double drawFraction(std::mt19937_64& random) {
  return static_cast<double>(random() >> 11) * 0x1p-53;
}

bool isAt(const Aim& aim, When when) {
  return aim.moment == Moment::InSave && aim.point.when == when;
}
bool endsRound(const Aim& aim) { return isAt(aim, When::Final) || aim.moment == Moment::Shutdown; }

}  // namespace

SignalPlan::SignalPlan(const DrillConfig& config, const JobProfile& profile)
    : config_(config), profile_(profile), random_(config.seed), fraction_(drawFraction(random_)) {
  fill();
}

std::optional<Aim> SignalPlan::take(const RoundState& round) {
  // A kill in a save can do most harm if there is a checkpoint to destroy.
  const auto delay = [&](const Aim& aim) {
    if (isAt(aim, When::SetUp)) return round.isFresh ? 0 : 4;
    if (aim.moment < Moment::MidRun && round.followsSignalInSave) return 4;
    if (endsRound(aim)) return round.mayFinish ? 1 : 3;
    const bool killsSave = aim.signal == SIGKILL && aim.moment >= Moment::InSave;
    return killsSave && !round.hasCheckpoint ? 2 : 1;
  };
  const auto best = std::ranges::min_element(pending_, {}, delay);
  if (best == pending_.end() || delay(*best) == 4) return std::nullopt;
  Aim aim = std::move(*best);
  pending_.erase(best);
  fill();
  return aim;
}

void SignalPlan::retry(Aim aim) {
  // A resumed job may not do all that a fresh one does.
  if (++aim.misses == 2) aim.moment = Moment::MidRun;
  pending_.push_front(aim);
}

Aim SignalPlan::extra() {
  return {config_.killShare == 1 ? SIGKILL : SIGTERM, config_.wholeTree.value_or(false),
          Moment::MidRun, nextFraction()};
}

std::vector<Aim> SignalPlan::basics() const {
  std::vector<Aim> aims;
  for (const bool wholeTree : {false, true}) {
    if (config_.killShare < 1 && config_.wholeTree.value_or(wholeTree) == wholeTree)
      aims.push_back({SIGTERM, wholeTree});
  }
  if (config_.killShare == 0) return aims;
  Aim& kill =
      aims.emplace_back(Aim{SIGKILL, config_.wholeTree.value_or(true), Moment::InSaveOfStop});
  const auto point = std::ranges::find(profile_.savePoints, When::Periodic, &SavePoint::when);
  if (point == profile_.savePoints.end()) return aims;
  kill.moment = Moment::InSave;
  kill.point = *point;
  return aims;
}

void SignalPlan::fill() {
  constexpr std::size_t kLookAhead = 20;
  while (pending_.size() < kLookAhead && terms_ + kills_ < config_.signals) {
    const bool isKill = kills_ + 1 <= config_.killShare * (terms_ + kills_ + 1.0) + 1e-9;
    pending_.push_back(isKill ? nextKill() : nextTerm());
    ++(isKill ? kills_ : terms_);
  }
}

Aim SignalPlan::nextTerm() {
  using enum Moment;
  constexpr std::array kTermMoments{MidRun, MidRun, InPause, InPause,  StartUp, FirstSteps,
                                    MidRun, MidRun, InSave,  Shutdown, InPause, InPause};
  Aim aim{SIGTERM, terms_ % 2 == 1, kTermMoments.at(terms_ % kTermMoments.size()), nextFraction()};
  const bool isSecondPair = terms_ % kTermMoments.size() > 3;
  if (aim.moment == InPause && profile_.shareOfPauses < (isSecondPair ? 0.3 : 0.05))
    aim.moment = MidRun;
  if (aim.moment != MidRun && aim.moment != InPause) aim.wholeTree = drawFraction(random_) < 0.5;
  aim.wholeTree = config_.wholeTree.value_or(aim.wholeTree);
  const std::vector<SavePoint>& points = profile_.savePoints;
  if (aim.moment == InSave && !points.empty())
    aim.point = points[static_cast<std::size_t>(terms_ / kTermMoments.size()) % points.size()];
  if ((aim.moment == InSave && points.empty()) || (aim.moment == Shutdown && !profile_.lastChange))
    aim.moment = MidRun;
  return aim;
}

Aim SignalPlan::nextKill() {
  constexpr int kCycle = 8;
  const std::vector<SavePoint>& points = profile_.savePoints;
  Aim aim{SIGKILL, config_.wholeTree.value_or(true), Moment::InSave, nextFraction()};
  const int turn = kills_ % kCycle;
  const bool isFirstPass = points_ < points.size();
  if (turn != 2 && turn != 4 && !points.empty()) {
    aim.point = points[points_++ % points.size()];
    // The others take a round each, so a long drill returns to them less often.
    if (isFirstPass || aim.point.when == When::Periodic || drawFraction(random_) < 0.2) return aim;
  }
  if (turn % 4 != 2 && config_.killShare < 1 && !config_.mayDieOfTerm) {
    aim.moment = Moment::InSaveOfStop;
    aim.ordinal = 1 + stopSaves_++ % 12;
    return aim;
  }
  aim.moment = kills_ > kCycle && drawFraction(random_) < 0.3 ? Moment::StartUp : Moment::MidRun;
  aim.wholeTree = config_.wholeTree.value_or(false);
  return aim;
}

/// Steps of the golden ratio spread any few fractions evenly.
double SignalPlan::nextFraction() { return fraction_ = std::fmod(fraction_ + 0.6180339887, 1); }

}  // namespace fermata::tools
