// A plain training loop, of ten lines with all that makes it safe to preempt.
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
  const auto save = [&](fermata::Draft& draft) { draft.write("model", model.serialize()); };
  const auto load = [&](const fermata::Generation& saved) { model.restore(saved.read("model")); };
  fermata::Run run(folder, save, load, {.saveEvery = 1000});
  while (model.updates < updates) {
    model.update();
    if (!run.afterUpdate()) break;
  }
  return run.finish();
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
