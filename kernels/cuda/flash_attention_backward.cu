// This file computes the gradients of flash attention in bfloat16. A block computes dQ for its tile
// of queries, and then dK and dV for its tile of keys. Each half recomputes the weights, the second
// half transposed, so that every sum stays within one warp and needs no atomics. If every sentence
// fits in one tile, a single launch does both halves and reads the inputs once.
//
// The softmax's gradient needs each query's weighted mean of dOut · v. The usual shortcut, out ·
// dOut, loses too much to the rounding of `out` where the values are similar. So the mean is summed
// in float32, in a separate pass over the keys.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/flash_tiles.cuh"

namespace fermata::kernels::cuda {
namespace flash {
namespace {

struct Work {
  AttendBackward op;
  float scale;
  PartialSums dBiasQ, dBiasK, dBiasV;
  bool doQueries, doKeys;
  /// Passes the means from the first launch to the second. Its layout is that of `logSums`.
  float* means;
};

struct alignas(8) QueryTotals {
  float logSum, mean;
};

template <int kWidth, bool kDropout>
class Block {
 public:
  static std::size_t sharedBytes(int rows) {
    return 5 * HeadTile::bytes(rows) + rows * sizeof(QueryTotals) + Mask::bytes(rows);
  }

  FERMATA_DEVICE explicit Block(const Work& work) : work_(work) {}

  FERMATA_DEVICE void run() {
    const AttendBackward& op = work_.op;
    if (work_.doQueries) makeQueryGradients();
    __syncthreads();
    if (work_.doKeys) makeKeyGradients();
    __syncthreads();
    if (work_.doQueries) finish(dQ_, head_.queryRows(op.dQ, head_.tileStart), work_.dBiasQ, 0);
    if (work_.doKeys) finish(k_, head_.keyRows(op.dK, head_.tileStart), work_.dBiasK, 1);
    if (work_.doKeys) finish(v_, head_.keyRows(op.dV, head_.tileStart), work_.dBiasV, 2);
  }

 private:
  using HeadTile = Tile<kWidth>;

  FERMATA_DEVICE void makeQueryGradients() {
    QueryTotals totals[2]{};  // One for each of the lane's two rows.
    float means[2]{};
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int query = head_.tileStart + firstRowOfWarp() + Square::row(2 * h);
      if (query < head_.queries) totals[h].logSum = forward_.logSums[head_.slotOf(query)];
    }
    // With the mean still set to 0, the scores' gradients are exactly the terms of the mean.
    forKeys(totals, [&](Square& dx, int) {
#pragma unroll
      for (int i = 0; i < 8; ++i) means[Square::half(i)] += dx[i];
    });
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      totals[h].mean = warpReduce<4>(means[h]);
      const int row = firstRowOfWarp() + Square::row(2 * h), query = head_.tileStart + row;
      if (lane() % 4 != 0) continue;
      totals_[row] = totals[h];
      if (!work_.doKeys && query < head_.queries) work_.means[head_.slotOf(query)] = totals[h].mean;
    }
    Strip<Square, kWidth> dQ;
    forKeys(totals, [&](Square& dx, int key) { k_.addWeighted(dQ, dx, key); });
    dQ_.put(dQ, work_.scale, work_.scale);
  }

  /// Calls `use` with the gradients of the scores of the warp's queries, for 16 keys at a time.
  template <class Use>
  FERMATA_DEVICE void forKeys(const QueryTotals (&totals)[2], Use use) {
    const int mine = firstRowOfWarp();
    for (int start = 0; start < head_.keysSeen(head_.tileStart, tileRows()); start += tileRows()) {
      hold(head_.tileStart, start);
      const Strip<Fragment, kWidth> q = q_.stripOfWarp(), dOut = dOut_.stripOfWarp();
      const int end = least(tileRows(), head_.keysSeen(head_.tileStart + mine, 16) - start);
      for (int key = 0; key < end; key += 16) {
        Square x = k_.dots(q, key), dx = v_.dots(dOut, key);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          differentiate(mine + Square::row(i), key + Square::col(i), totals[Square::half(i)], x[i],
                        dx[i]);
        }
        use(dx, key);
      }
    }
  }

  /// Computes dK and dV, and leaves them in the tiles of k and v.
  FERMATA_DEVICE void makeKeyGradients() {
    const int mine = firstRowOfWarp();
    const int queries = head_.tileStart < head_.keys ? head_.queries : 0;
    Strip<Square, kWidth> dK, dV;
    for (int start = head_.causal ? head_.tileStart : 0; start < queries; start += tileRows()) {
      hold(start, head_.tileStart);
      const int begin = head_.causal && start == head_.tileStart ? mine : 0;
      const int end = head_.tileStart + mine < head_.keys ? least(tileRows(), queries - start) : 0;
      for (int query = begin; query < end; query += 16) {
        Square x = q_.dots(k_.stripOfWarp(), query), dx = dOut_.dots(v_.stripOfWarp(), query);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int row = query + Square::col(i);
          differentiate(row, mine + Square::row(i), totals_[row], x[i], dx[i]);
        }
        dOut_.addWeighted(dV, x, query);
        q_.addWeighted(dK, dx, query);
      }
    }
    __syncwarp();  // In this half, only this warp reads its rows of these two tiles.
    k_.put(dK, work_.scale, work_.scale);
    v_.put(dV, 1, 1);
  }

  /// Turns q · k into the weight after dropout, and dOut · v into the score's gradient.
  FERMATA_DEVICE void differentiate(int query, int key, QueryTotals totals, float& x,
                                    float& dx) const {
    const bool seen = head_.sees(queryStart_ + query, keyStart_ + key);
    const float weight = exp2f(seen ? x * (work_.scale * kLog2E) - totals.logSum : -INFINITY);
    const float factor = !kDropout ? 1.0F : mask_.keeps(query, key) ? gain_ : 0.0F;
    x = weight * factor;
    dx = weight * (dx * factor - totals.mean);
  }

  /// Loads the tile of queries and the tile of keys, unless they are already in shared memory.
  FERMATA_DEVICE void hold(int queryStart, int keyStart) {
    if (queryStart == queryStart_ && keyStart == keyStart_) return;
    __syncthreads();
    if (keyStart != keyStart_) {
      k_.fetch(head_.keyRows(forward_.k, keyStart));
      v_.fetch(head_.keyRows(forward_.v, keyStart));
    }
    if (queryStart != queryStart_) {
      q_.fetch(head_.queryRows(forward_.q, queryStart));
      dOut_.fetch(head_.queryRows(work_.op.dOut, queryStart));
    }
    if (!work_.doQueries && thread() < tileRows()) {
      const std::size_t slot = head_.slotOf(queryStart + thread());
      totals_[thread()] = queryStart + thread() < head_.queries
                              ? QueryTotals{forward_.logSums[slot], work_.means[slot]}
                              : QueryTotals{};
    }
    if (kDropout) mask_.draw(forward_, head_, queryStart, keyStart);
    awaitCopies();
    __syncthreads();
    queryStart_ = queryStart;
    keyStart_ = keyStart;
  }

  /// Copies a tile to global memory. One warp also sums its rows, for the bias's gradient.
  FERMATA_DEVICE void finish(HeadTile tile, const Rows& to, const PartialSums& sums,
                             int adder) const {
    tile.copyTo(to);
    if (sums.target == nullptr || warp() != least(adder, tileRows() / 16 - 1)) return;
    const int rows = least(to.count, tileRows());
    float* part = sums.part(static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y));
    for (int col = 2 * lane(); col < kWidth; col += 2 * kLanes) {
      float2 sum{};
      for (int row = 0; row < rows; ++row) {
        const std::uint32_t pair = *reinterpret_cast<const std::uint32_t*>(tile.at(row, col));
        sum = {sum.x + lowOf(pair), sum.y + highOf(pair)};
      }
      *reinterpret_cast<float2*>(part + head_.firstColumn + col) = sum;
    }
  }

  const Work& work_;
  const Attend& forward_ = work_.op.forward;
  const Head head_{forward_, kWidth};
  const float gain_ = forward_.dropout.gain();

  const HeadTile q_ = HeadTile::number(0), dOut_ = HeadTile::number(1);
  const HeadTile k_ = HeadTile::number(2), v_ = HeadTile::number(3), dQ_ = HeadTile::number(4);
  QueryTotals* const totals_ = reinterpret_cast<QueryTotals*>(HeadTile::number(5).data);
  const Mask mask_{reinterpret_cast<std::uint16_t*>(totals_ + tileRows())};
  int queryStart_ = -1, keyStart_ = -1;  ///< Where the loaded tiles start.
};

template <int kWidth, bool kDropout>
FERMATA_KERNEL(kBoundThreads, kWidth > 64 ? 1 : 2)
attendBackward(const __grid_constant__ Work work) {
  Block<kWidth, kDropout>(work).run();
}

void launchBackward(Queue& queue, const AttendBackward& op) {
  const Attend& forward = op.forward;
  LaunchShape shape = shapeFor(forward);
  const int rows = shape.threads / 2;
  const auto sumsFor = [&](float* target) {
    return newPartials(queue, shape.grid.y * shape.grid.z, op.dQ.cols, target);
  };
  Work work{op, scaleOf(forward), sumsFor(op.dBiasQ), sumsFor(op.dBiasK), sumsFor(op.dBiasV)};
  const auto launchHalves = [&](bool queries, bool keys) {
    work.doQueries = queries;
    work.doKeys = keys;
    withKindOf(forward, [&](auto width, auto dropout) {
      shape.sharedBytes = Block<width(), dropout()>::sharedBytes(rows);
      launch(queue, attendBackward<width(), dropout()>, shape, work);
    });
  };
  if (forward.offsets.longest <= rows) {
    launchHalves(true, true);
  } else {
    work.means = queue.scratch().array<float>(static_cast<std::size_t>(op.dQ.rows) * forward.heads);
    launchHalves(true, false);
    launchHalves(false, true);
  }
  deferSums(queue, {work.dBiasQ, work.dBiasK, work.dBiasV});
}

}  // namespace
}  // namespace flash

void runFlash(Queue& queue, const AttendBackward& op) {
  flash::forGrids(op.forward, [&](const Attend& forward) {
    AttendBackward some = op;
    some.forward = forward;
    flash::launchBackward(queue, some);
  });
}

}  // namespace fermata::kernels::cuda
