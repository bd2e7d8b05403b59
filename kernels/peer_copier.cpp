#include "kernels/peer_copier.hpp"

#include <algorithm>
#include <utility>

namespace fermata::kernels {
namespace {

class HostCopier final : public PeerCopier {
 public:
  explicit HostCopier(std::vector<Backend*> backends) : backends_(std::move(backends)) {}

  void copy(std::span<const PeerCopy> copies) override {
    constexpr std::size_t kStagedFloats = 1 << 22;
    for (const PeerCopy& transfer : copies) {
      for (std::size_t done = 0; done < transfer.size; done += kStagedFloats) {
        staged_.resize(std::min(kStagedFloats, transfer.size - done) * sizeof(float));
        backends_[transfer.sender]->download(transfer.from + done, staged_);
        backends_[transfer.receiver]->upload(staged_, transfer.to + done);
      }
    }
  }

 private:
  std::vector<Backend*> backends_;
  std::vector<std::byte> staged_;
};

}  // namespace

std::unique_ptr<PeerCopier> makeHostCopier(std::vector<Backend*> backends) {
  return std::make_unique<HostCopier>(std::move(backends));
}

}  // namespace fermata::kernels
