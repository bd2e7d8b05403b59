#pragma once

#include <string>

namespace fermata::kernels::cuda {

/// A shared library that is loaded only when it is wanted. It then stays, since it may leave
/// handlers to be run at exit. Whatever is missing is `Unavailable`.
class Library {
 public:
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }

    void* address;
  };

  /// `title` is for messages, and must be static.
  Library(const char* title, const std::string& file);

  Symbol operator[](const char* name) const;

 private:
  void* require(void* found) const;

  const char* title_;
  void* handle_;
};

}  // namespace fermata::kernels::cuda
