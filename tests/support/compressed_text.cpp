#include "support/compressed_text.hpp"

#include <zlib.h>
#include <zstd.h>

#include "support/scratch.hpp"

namespace fermata::test {

std::string gzip(const std::string& text) {
  const Scratch scratch;
  gzFile out = ::gzopen((scratch / "packed").c_str(), "wb1");
  ::gzwrite(out, text.data(), text.size());
  ::gzclose(out);
  return slurp(scratch / "packed");
}

std::string zstd(const std::string& text) {
  std::string packed(::ZSTD_compressBound(text.size()), '\0');
  packed.resize(::ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

}  // namespace fermata::test
