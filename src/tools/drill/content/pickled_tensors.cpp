#include "tools/drill/content/pickled_tensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "base/digest.hpp"
#include "base/number.hpp"
#include "tools/drill/content/fine_number.hpp"
#include "tools/drill/content/pickle.hpp"

namespace fermata::tools {
namespace {

/// A view of a storage. All numbers count elements.
struct StridedView {
  std::uint64_t offset;
  std::vector<std::uint64_t> shape;
  std::vector<std::uint64_t> strides;
};

/// Appends the elements in row-major order, so that the layout in the file makes no difference.
void appendElements(Checksum& checksum, std::string_view storage, std::uint64_t elementSize,
                    StridedView view, const StopToken& stop) {
  if (std::ranges::count(view.shape, 0) > 0) return;
  const std::uint64_t capacity = storage.size() / elementSize;
  std::uint64_t run = 1;  // The innermost dimensions may be contiguous.
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    // An expanded tensor repeats its elements, and may be far larger than its file.
    if (view.strides[axis] == 0) view.shape[axis] = 1;
    if (view.shape[axis] > capacity) throw NotThatFormat();
  }
  while (!view.shape.empty() && (view.strides.back() == run || view.shape.back() == 1)) {
    if (__builtin_mul_overflow(run, view.shape.back(), &run)) throw NotThatFormat();
    view.shape.pop_back();
    view.strides.pop_back();
  }
  std::vector<std::uint64_t> index(view.shape.size());
  std::uint64_t visited = 0;
  for (std::size_t axis = 1; axis > 0;) {
    stop.throwIfStopped();
    visited += run;
    if (view.offset > capacity || run > capacity - view.offset || visited > 1000 * capacity)
      throw NotThatFormat();
    checksum.append(bytesOf(storage.substr(view.offset * elementSize, run * elementSize)));
    for (axis = index.size(); axis > 0; --axis) {
      view.offset += view.strides[axis - 1];
      if (++index[axis - 1] < view.shape[axis - 1]) break;
      view.offset -= std::exchange(index[axis - 1], 0) * view.strides[axis - 1];
    }
  }
}

bool isFineValue(const PickleValue& value) {
  if (value.kind == PickleValue::Kind::Bytes) return value.text.size() >= 64;
  if (value.kind != PickleValue::Kind::Float) return hasFineNumber(value.text);
  std::uint64_t bits = 0;
  for (const unsigned char byte : value.text) bits = bits << 8 | byte;
  return isFineNumber(std::bit_cast<double>(bits), 15);
}

class TensorFinder {
 public:
  TensorFinder(Pickle pickle, const StorageReader& storage, const StopToken& stop)
      : pickle_(std::move(pickle)), readStorage_(storage), stop_(stop) {}

  void describe(OutputContent& content) {
    find(pickle_.root, "", 0);
    if (tensors_.empty()) {
      content.checksum = checksumOf(pickle_.root, 0);
      content.holdsNumbers = std::ranges::any_of(pickle_.values, isFineValue);
    }
    content.tensors = std::move(tensors_);
  }

 private:
  using Kind = PickleValue::Kind;

  const PickleValue& at(std::size_t place) const { return pickle_.values[place]; }
  std::size_t item(std::size_t place, std::size_t index) const {
    if (index >= at(place).items.size()) throw NotThatFormat();
    return at(place).items[index];
  }

  std::uint64_t count(std::size_t place) const {
    const auto number = parseNumber<std::uint64_t>(at(place).text);
    if (!number) throw NotThatFormat();
    return *number;
  }

  std::vector<std::uint64_t> counts(std::size_t place) const {
    std::vector<std::uint64_t> numbers;
    for (const std::size_t one : at(place).items) numbers.push_back(count(one));
    return numbers;
  }

  void enter(int depth) {
    constexpr int kDeepest = 200;
    constexpr std::size_t kMostVisits = 20'000'000;  // Shared values may multiply.
    stop_.throwIfStopped();
    if (depth > kDeepest || ++visits_ > kMostVisits) throw NotThatFormat();
  }

  void find(std::size_t place, const std::string& name, int depth) {
    enter(depth);
    const PickleValue& value = at(place);
    if (value.items.empty() && value.entries.empty()) return;
    const std::string& function = value.kind == Kind::Call ? at(item(place, 0)).text : "";
    if (function == "torch._utils._rebuild_tensor_v2" ||
        function == "torch._utils._rebuild_tensor_v3")
      return addTensor(item(place, 1), name);
    if (value.kind == Kind::Reference || function.ends_with("multiarray._reconstruct") ||
        function.ends_with("numeric._frombuffer"))
      return add({name, checksumOf(place, depth)});

    if (!inside_.insert(place).second) return;
    const auto below = [&](const std::string& key) {
      return name.empty() ? key : name + "." + key;
    };
    // The parts of an object, such as a parameter's data, have the object's name.
    for (std::size_t index = 0; index < value.items.size(); ++index) {
      const bool isObject = value.kind == Kind::Call;
      if (isObject && index == 1) {
        for (const std::size_t argument : at(value.items[1]).items) find(argument, name, depth + 1);
      } else {
        find(value.items[index], isObject ? name : below(std::to_string(index)), depth + 1);
      }
    }
    for (const auto& [key, entry] : value.entries) find(entry, below(at(key).text), depth + 1);
    inside_.erase(place);
  }

  void add(TensorDigest tensor) {
    if (tensor.name.empty()) tensor.name = "tensor";
    if (const int earlier = names_[tensor.name]++) tensor.name += fmt::format(" ({})", earlier + 1);
    tensors_.push_back(std::move(tensor));
  }

  /// The arguments are the storage, offset, shape and strides. The storage's id is ("storage",
  /// type, key, device, size). Where the storage has no type, its size is in bytes, and the seventh
  /// argument is the tensor's type.
  void addTensor(std::size_t arguments, const std::string& name) {
    const std::size_t id = item(item(arguments, 0), 0);
    const StridedView view{count(item(arguments, 1)), counts(item(arguments, 2)),
                           counts(item(arguments, 3))};
    if (view.shape.size() != view.strides.size()) throw NotThatFormat();
    const bool isUntyped = at(item(id, 1)).text.ends_with("UntypedStorage");
    const std::string& type = at(isUntyped ? item(arguments, 6) : item(id, 1)).text;
    const std::string& bytes = storageOf(id);
    const std::uint64_t elementSize =
        isUntyped ? sizeOfNewType(type)
                  : bytes.size() / std::max<std::uint64_t>(count(item(id, 4)), 1);
    Checksum checksum;
    checksum.append(bytesOf(fmt::format("{} {}", type, view.shape)));
    appendElements(checksum, bytes, std::max<std::uint64_t>(elementSize, 1), view, stop_);
    add({name, checksum.hex(),
         std::ranges::all_of(view.shape, [](auto size) { return size <= 1; })});
  }

  /// For the types that have no storage class, such as torch.uint16 and torch.float8_e4m3fn.
  static std::uint64_t sizeOfNewType(const std::string& type) {
    return type.ends_with("16") ? 2 : type.ends_with("32") ? 4 : type.ends_with("64") ? 8 : 1;
  }

  /// Views of one storage usually follow each other, so the last one is kept.
  const std::string& storageOf(std::size_t id) {
    if (!readStorage_) throw NotThatFormat();
    if (const std::string& key = at(item(id, 2)).text; key != storageKey_) {
      storage_ = readStorage_(key);
      storageKey_ = key;
    }
    return storage_;
  }

  std::string checksumOf(std::size_t place, int depth) {
    enter(depth);
    const PickleValue& value = at(place);
    if (value.kind == Kind::Reference) return digestOf(storageOf(item(place, 0)));
    if (!inside_.insert(place).second) return "cycle";
    std::vector<std::string> parts;
    parts.reserve(value.items.size() + value.entries.size());
    for (const std::size_t one : value.items) parts.push_back(checksumOf(one, depth + 1));
    for (const auto& [key, entry] : value.entries)
      parts.push_back(checksumOf(key, depth + 1) + checksumOf(entry, depth + 1));
    inside_.erase(place);
    const std::size_t ordered = value.kind == Kind::Set ? 0 : value.items.size();
    std::sort(parts.begin() + static_cast<std::ptrdiff_t>(ordered), parts.end());
    return digestOf(
        fmt::format("{} {} {}", static_cast<int>(value.kind), fmt::join(parts, " "), value.text));
  }

  const Pickle pickle_;
  const StorageReader& readStorage_;
  const StopToken& stop_;
  std::optional<std::string> storageKey_;
  std::string storage_;
  std::set<std::size_t> inside_;  // The values on the way from the root.
  std::size_t visits_ = 0;
  std::map<std::string, int> names_;
  std::vector<TensorDigest> tensors_;
};

}  // namespace

void readPickle(std::string_view bytes, const StorageReader& storage, const StopToken& stop,
                OutputContent& content) {
  TensorFinder(parsePickle(bytes, stop), storage, stop).describe(content);
}

}  // namespace fermata::tools
