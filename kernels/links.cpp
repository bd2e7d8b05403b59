#include "kernels/links.hpp"

#include <algorithm>
#include <utility>

namespace fermata::kernels {
namespace {

class HostLinks final : public Links {
 public:
  explicit HostLinks(std::vector<Backend*> backends) : backends_(std::move(backends)) {}

  void ship(std::span<const Shipment> shipments) override {
    constexpr std::size_t kStagedFloats = 1 << 22;
    for (const Shipment& shipment : shipments) {
      for (std::size_t done = 0; done < shipment.size; done += kStagedFloats) {
        staged_.resize(std::min(kStagedFloats, shipment.size - done) * sizeof(float));
        backends_[shipment.sender]->download(shipment.from + done, staged_);
        backends_[shipment.receiver]->upload(staged_, shipment.to + done);
      }
    }
  }

 private:
  std::vector<Backend*> backends_;
  std::vector<std::byte> staged_;
};

}  // namespace

std::unique_ptr<Links> linkThroughHost(std::vector<Backend*> backends) {
  return std::make_unique<HostLinks>(std::move(backends));
}

}  // namespace fermata::kernels
