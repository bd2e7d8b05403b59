// Prints the GFLOP/s of large square products, with the trainer's matrix library on all cores: the
// ceiling that training speed is measured against.
#include <cblas.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

int main() {
  constexpr int kSide = 2048;
  constexpr int kRounds = 20;
  const std::vector<float> a(std::size_t{kSide} * kSide, 0.5F);
  std::vector<float> c(a.size());

  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, kSide, kSide, kSide, 1, a.data(), kSide,
                a.data(), kSide, 0, c.data(), kSide);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2e-9 * kSide * kSide * kSide / time.count());
  }
  std::printf("%.1f\n", best);
}
