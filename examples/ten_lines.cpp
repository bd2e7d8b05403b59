// A plain training loop, and the ten lines that make it safe to preempt.
// Usage: ten_lines CHECKPOINT_FOLDER UPDATES
#include <cstdint>
#include <fermata/fermata.hpp>
#include <iostream>
#include <random>
#include <sstream>
#include <string>

// Fits y = 3x + 2 to noisy points. It knows nothing of Fermata.
struct Model {
  void update() {
    const double x = std::uniform_real_distribution(-1.0, 1.0)(random);
    const double y = 3 * x + 2 + std::uniform_real_distribution(-0.5, 0.5)(random);
    const double step = (slope * x + offset - y) * 3 / (static_cast<double>(updates) + 10);
    slope -= step * x;
    offset -= step;
    if (++updates % 100 == 0)
      std::cout << "Update " << updates << ": y = " << slope << " x + " << offset << '\n';
  }

  // All that `update` changes, with digits enough to read back exactly.
  std::string serialize() const {
    std::ostringstream out;
    out.precision(17);
    out << updates << ' ' << slope << ' ' << offset << ' ' << random;
    return out.str();
  }

  void restore(const std::string& text) {
    std::istringstream in(text);
    if (!(in >> updates >> slope >> offset >> random)) throw std::runtime_error("not a model");
  }

  std::uint64_t updates = 0;
  double slope = 0, offset = 0;
  std::mt19937 random;
};

int train(Model& model, std::uint64_t updates, const std::string& folder) try {
  const fermata::SignalHandlers handlers;
  fermata::StopSource stop;
  fermata::CheckpointStore store(folder, stop.token());
  if (const auto saved = store.latest()) model.restore(saved->read("model"));
  while (model.updates < updates) {
    model.update();
    const bool stopping = stop.token().stopRequested();
    if (stopping || stop.takeSaveRequest() || model.updates % 1000 == 0 || model.updates == updates)
      store.save([&](fermata::Draft& draft) { draft.write("model", model.serialize()); });
    if (stopping) return stop.token().reason().exitStatus();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return fermata::exitStatusFor(error);
}

int main(int argc, char** argv) {
  std::int64_t updates = 0;
  if (argc != 3 || !(std::istringstream(argv[2]) >> updates) || updates < 1) {
    std::cerr << "usage: ten_lines CHECKPOINT_FOLDER UPDATES\n";
    return 2;
  }
  std::cout << std::unitbuf;
  Model model;
  return train(model, updates, argv[1]);
}
