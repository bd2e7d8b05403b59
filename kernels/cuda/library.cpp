#include "kernels/cuda/library.hpp"

#include <dlfcn.h>

#include "kernels/cuda/cuda_errors.hpp"

namespace fermata::kernels::cuda {

Library::Library(const char* title, const std::string& file)
    : title_(title), handle_(require(::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL))) {}

Library::Symbol Library::operator[](const char* name) const {
  return {require(::dlsym(handle_, name))};
}

void* Library::require(void* found) const {
  if (found != nullptr) return found;
  const char* cause = ::dlerror();
  throw Unavailable(std::string(title_) + " can't be loaded (" + (cause != nullptr ? cause : "") +
                    ")");
}

}  // namespace fermata::kernels::cuda
