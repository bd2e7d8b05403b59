// Prints the GFLOP/s of large square products with the trainer's matrix library: the ceiling that
// training speed is measured against. Each core has products of its own, so that none waits.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/blas.hpp"

namespace {

namespace cpu = fermata::kernels::cpu;

constexpr int kSide = 1536;
constexpr int kProducts = 8;

void multiply(const std::vector<float>& a, std::vector<float>& c) {
  for (int i = 0; i < kProducts; ++i) {
    cpu::gemm(kSide, kSide, kSide, 1, {a.data(), kSide}, {a.data(), kSide}, 0, c.data(), kSide);
  }
}

}  // namespace

int main() {
  const int cores = cpu::availableCores();
  cpu::setUpBlas(cores);
  const std::vector<float> a(std::size_t{kSide} * kSide, 0.5F);
  std::vector<std::vector<float>> results(cores, a);

  double best = 0;
  for (int round = 0; round < 8; ++round) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> threads(cores);
      for (int i = 0; i < cores; ++i)
        threads[i] = std::jthread([&, i] { multiply(a, results[i]); });
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2e-9 * kSide * kSide * kSide * kProducts * cores / time.count());
  }
  std::printf("%.1f\n", best);
}
