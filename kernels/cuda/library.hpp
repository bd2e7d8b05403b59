// This file loads NVIDIA's shared libraries at run time, so that the program starts without them.

#pragma once

#include <string>

namespace fermata::kernels::cuda {

/// A shared library that is loaded on demand. It is never unloaded, because it may register exit
/// handlers. A missing library or symbol throws `Unavailable`.
class Library {
 public:
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }

    void* address;
  };

  /// `title` names the library in messages, and must be a static string.
  Library(const char* title, const std::string& file);

  Symbol operator[](const char* name) const;

 private:
  void* require(void* found) const;

  const char* title_;
  void* handle_;
};

}  // namespace fermata::kernels::cuda
