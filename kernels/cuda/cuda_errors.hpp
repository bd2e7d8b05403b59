// These are the exceptions that the CUDA back end throws.

#pragma once

#include <memory>
#include <new>
#include <stdexcept>
#include <string>

namespace fermata::kernels::cuda {

/// A call of CUDA or cuBLAS failed, or work that was queued earlier did.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The machine or the build lacks something, so trying again won't help. The message is a clause
/// that says what.
class Unavailable : public Failure {
 public:
  using Failure::Failure;
};

/// As far as CUDA can tell, the missing part is the GPU itself.
class NoGpu : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message)
      : message_(std::make_shared<const std::string>(message)) {}
  const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  // It is shared so that copying can't throw.
};

}  // namespace fermata::kernels::cuda
