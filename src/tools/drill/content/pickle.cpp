#include "tools/drill/content/pickle.hpp"

#include <cstdint>
#include <unordered_map>

#include "tools/drill/content/output_content.hpp"

namespace fermata::tools {
namespace {

/// The stack machine of Python's `pickle` module. Comments give the names of the opcodes there.
class PickleParser {
 public:
  explicit PickleParser(std::string_view bytes) : rest_(bytes) {}

  Pickle parse(const StopToken& stop) {
    for (char code = 0; (code = take(1)[0]) != '.';) {
      stop.throwIfStopped();
      if (!readAtom(code) && !readContainer(code) && !readCall(code) && !readBookkeeping(code))
        throw NotThatFormat();
    }
    if (!rest_.empty()) throw NotThatFormat();
    const std::size_t root = pop();
    return {std::move(values_), root};
  }

 private:
  using Kind = PickleValue::Kind;
  using Places = std::vector<std::size_t>;

  bool readAtom(char code) {
    switch (code) {
      case 'N': return push(Kind::Constant, "None");
      case '\x88': return push(Kind::Constant, "True");
      case '\x89': return push(Kind::Constant, "False");
      case 'K': return pushInteger(number(1));                             // BININT1
      case 'M': return pushInteger(number(2));                             // BININT2
      case 'J': return pushInteger(static_cast<std::int32_t>(number(4)));  // BININT
      case '\x8a': return pushLong(number(1));                             // LONG1
      case '\x8b': return pushLong(number(4));                             // LONG4
      case 'G': return push(Kind::Float, take(8));
      case '\x8c': return push(Kind::Text, take(number(1)));
      case 'X': return push(Kind::Text, take(number(4)));
      case '\x8d': return push(Kind::Text, take(number(8)));
      case 'C':
      case 'U': return push(Kind::Bytes, take(number(1)));
      case 'B':
      case 'T': return push(Kind::Bytes, take(number(4)));
      case '\x8e':
      case '\x96': return push(Kind::Bytes, take(number(8)));
      default: return false;
    }
  }

  bool readContainer(char code) {
    switch (code) {
      case ')':
      case ']':
      case '}': return pushItems(Kind::Sequence, {});
      case '\x8f': return pushItems(Kind::Set, {});
      case 't': return pushItems(Kind::Sequence, popToMark());
      case '\x91': return pushItems(Kind::Set, popToMark());
      case '\x85': return pushItems(Kind::Sequence, popSome(1));
      case '\x86': return pushItems(Kind::Sequence, popSome(2));
      case '\x87': return pushItems(Kind::Sequence, popSome(3));
      case 'a':                                   // APPEND
      case 'b': return addItems(popSome(1));      // BUILD
      case 'e':                                   // APPENDS
      case '\x90': return addItems(popToMark());  // ADDITEMS
      case 's': return addEntries(popSome(2));
      case 'u': return addEntries(popToMark());
      default: return false;
    }
  }

  bool readCall(char code) {
    switch (code) {
      case 'c': {
        const std::string module(line());
        return push(Kind::Global, module + "." + std::string(line()));
      }
      case '\x93': {  // STACK_GLOBAL
        const Places names = popSome(2);
        return push(Kind::Global, values_[names[0]].text + "." + values_[names[1]].text);
      }
      case 'R':                                                 // REDUCE
      case '\x81': return pushItems(Kind::Call, popSome(2));    // NEWOBJ
      case '\x92': return pushItems(Kind::Call, popSome(3));    // NEWOBJ_EX
      case 'Q': return pushItems(Kind::Reference, popSome(1));  // BINPERSID
      default: return false;
    }
  }

  bool readBookkeeping(char code) {
    switch (code) {
      case '\x80': take(1); break;  // PROTO
      case '\x95': take(8); break;  // FRAME
      case '(': marks_.push_back(stack_.size()); break;
      case '0': pop(); break;
      case '1': popToMark(); break;
      case 'q': remember(number(1)); break;
      case 'r': remember(number(4)); break;
      case '\x94': remember(memo_.size()); break;
      case 'h': recall(number(1)); break;
      case 'j': recall(number(4)); break;
      default: return false;
    }
    return true;
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw NotThatFormat();
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  std::uint64_t number(std::uint64_t size) {
    std::uint64_t value = 0;
    for (int shift = 0; const unsigned char byte : take(size))
      value |= std::uint64_t{byte} << std::exchange(shift, shift + 8);
    return value;
  }

  bool push(Kind kind, std::string_view text) {
    constexpr std::size_t kMostValues = 10'000'000;  // A gigabyte of memory.
    if (values_.size() == kMostValues) throw NotThatFormat();
    stack_.push_back(values_.size());
    values_.push_back({kind, std::string(text)});
    return true;
  }

  template <class Integer>
  bool pushInteger(Integer value) {
    return push(Kind::Integer, std::to_string(value));
  }

  /// Only a size or an offset is needed as a number. Any other keeps its bytes.
  bool pushLong(std::uint64_t size) {
    const bool isSmall =
        size > 0 && size <= 8 && size <= rest_.size() && (rest_[size - 1] & 0x80) == 0;
    return isSmall ? pushInteger(number(size)) : push(Kind::Constant, take(size));
  }

  bool pushItems(Kind kind, Places items) {
    push(kind, "");
    values_.back().items = std::move(items);
    return true;
  }

  bool addItems(const Places& items) {
    Places& all = values_[top()].items;
    all.insert(all.end(), items.begin(), items.end());
    return true;
  }

  bool addEntries(const Places& keysAndValues) {
    for (std::size_t at = 0; at + 1 < keysAndValues.size(); at += 2)
      values_[top()].entries.emplace_back(keysAndValues[at], keysAndValues[at + 1]);
    return true;
  }

  std::size_t top() const {
    if (stack_.empty()) throw NotThatFormat();
    return stack_.back();
  }

  std::size_t pop() { return popSome(1).front(); }

  Places popSome(std::size_t count) {
    if (count > stack_.size()) throw NotThatFormat();
    Places popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Places popToMark() {
    if (marks_.empty() || marks_.back() > stack_.size()) throw NotThatFormat();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return popSome(count);
  }

  void remember(std::uint64_t key) { memo_[key] = top(); }

  void recall(std::uint64_t key) {
    if (!memo_.contains(key)) throw NotThatFormat();
    stack_.push_back(memo_[key]);
  }

  std::string_view rest_;
  std::vector<PickleValue> values_;
  Places stack_;
  Places marks_;
  std::unordered_map<std::uint64_t, std::size_t> memo_;
};

}  // namespace

Pickle parsePickle(std::string_view bytes, const StopToken& stop) {
  return PickleParser(bytes).parse(stop);
}

}  // namespace fermata::tools
