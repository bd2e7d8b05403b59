// With no argument, it multiplies large squares with OpenBLAS on every core until it is killed, and
// logs the MFLOP so far: the ceiling that training is measured against. Each core has products of
// its own, so that none waits.
//
// With "libraries", it prints a table of the GFLOP/s of one thread on the shapes of training.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cpu/multiplier.hpp"
#include "kernels/cpu/openblas.hpp"

namespace {

using namespace fermata::kernels::cpu;

double flopOf(const Extent& size) { return 2.0 * size.rows * size.cols * size.depth; }

[[noreturn]] void multiplySquares() {
  constexpr int kSide = 1536;
  constexpr std::size_t kFloats = std::size_t{kSide} * kSide;
  std::atomic<long> products{0};
  const auto multiply = [&] {
    const Memory memory = allocateMemory(2 * kFloats * sizeof(float));
    auto* a = static_cast<float*>(memory.get());
    std::fill_n(a, kFloats, 0.5F);
    const Product square{{kSide, kSide, kSide}, {a, kSide}, {a, kSide}, a + kFloats, kSide};
    for (;;) {
      multiplyByBlas(square);
      std::fprintf(stderr, " after %.0f\n",
                   static_cast<double>(++products) * flopOf(square.size) / 1e6);
    }
  };
  std::vector<std::jthread> threads(availableCores());
  for (std::jthread& thread : threads) thread = std::jthread(multiply);
  threads.clear();
  throw std::logic_error("the threads have ended");
}

template <class Function>
Function* load(const char* file, const char* name) {
  void* library = ::dlopen(file, RTLD_NOW | RTLD_DEEPBIND);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(::dlerror());
  return reinterpret_cast<Function*>(function);
}

using Multiply = std::function<void(const Product&)>;

Multiply blis() {
  auto* sgemm = load<void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                          float, float*, int)>("libblis.so.4", "cblas_sgemm");
  return [sgemm](const Product& p) {
    constexpr int kRowMajor = 101;
    const auto form = [](const Operand& operand) { return operand.transposed ? 112 : 111; };
    sgemm(kRowMajor, form(p.a), form(p.b), p.size.rows, p.size.cols, p.size.depth, 1, p.a.data,
          static_cast<int>(p.a.stride), p.b.data, static_cast<int>(p.b.stride), 0, p.c,
          static_cast<int>(p.cStride));
  };
}

Multiply oneDnn() {
  auto* sgemm = load<int(char, char, long, long, long, float, const float*, long, const float*,
                         long, float, float*, long)>("libdnnl.so", "dnnl_sgemm");
  return [sgemm](const Product& p) {
    const auto form = [](const Operand& operand) { return operand.transposed ? 'T' : 'N'; };
    sgemm(form(p.a), form(p.b), p.size.rows, p.size.cols, p.size.depth, 1, p.a.data, p.a.stride,
          p.b.data, p.b.stride, 0, p.c, p.cStride);
  };
}

/// Returns the seconds that the product takes, when it is cut into `cuts` × `cuts` tiles.
double timeOf(const Multiply& multiply, const Product& product, int cuts, int cellCols) {
  const Extent& size = product.size;
  const Extent tile{roundUp(divideUp(size.rows, cuts), Multiplier::kCellRows),
                    roundUp(divideUp(size.cols, cuts), cellCols), size.depth};
  const auto start = std::chrono::steady_clock::now();
  for (int col = 0; col < size.cols; col += tile.cols) {
    for (int row = 0; row < size.rows; row += tile.rows)
      multiply(product.part({row, col, 0}, tile));
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Returns the three products of a layer of `in` × `out` weights, for one batch.
std::array<Product, 3> productsOf(int in, int out, float* x, float* w, float* y) {
  constexpr int kTokens = 990;
  return {{{{kTokens, out, in}, {x, in}, {w, out}, y, out},
           {{kTokens, in, out}, {y, out}, {w, out, true}, x, in},
           {{in, out, kTokens}, {x, in, true}, {y, out}, w, out}}};
}

void compareLibraries() {
  constexpr std::size_t kFloats = std::size_t{8} << 20;
  constexpr int kRounds = 9;
  const Memory memory = allocateMemory(3 * kFloats * sizeof(float));
  auto* x = static_cast<float*>(memory.get());
  std::fill_n(x, 3 * kFloats, 0.0F);  // Products of any other number would overflow in the end.

  Multipliers ours = makeMultipliers(1);
  const std::array<Multiply, 4> libraries{[&](const Product& p) { ours[0].multiply(p); },
                                          multiplyByBlas, blis(), oneDnn()};
  std::puts("| Weights | libxsmm | OpenBLAS | BLIS | oneDNN |\n|---|---|---|---|---|");
  for (const auto& [in, out] :
       {std::pair{128, 128}, {256, 256}, {256, 1024}, {256, 8000}, {512, 512}, {2048, 512}}) {
    const std::array products = productsOf(in, out, x, x + kFloats, x + 2 * kFloats);
    std::array<std::array<double, kRounds>, 2 * libraries.size()> seconds{};
    for (std::size_t turn = 0; turn < kRounds * seconds.size(); ++turn) {
      const std::size_t way = turn % seconds.size();
      for (const Product& product : products) {
        seconds[way][turn / seconds.size()] +=
            timeOf(libraries[way / 2], product, way % 2 == 0 ? 1 : 8, ours[0].cellCols());
      }
    }
    std::printf("| %d × %d |", in, out);
    for (std::size_t way = 0; way < seconds.size(); ++way) {
      std::sort(seconds[way].begin(), seconds[way].end());
      const double rate = 3e-9 * flopOf(products[0].size) / seconds[way][kRounds / 2];
      std::printf(way % 2 == 0 ? " %.0f" : " (%.0f) |", rate);
    }
    std::puts("");
  }
}

}  // namespace

int main(int count, char** /*arguments*/) try {
  setUpBlas(availableCores());
  if (count == 1) multiplySquares();
  compareLibraries();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
