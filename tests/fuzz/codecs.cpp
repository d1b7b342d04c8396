// Fuzzes the codecs of chunks. The first byte chooses one, and the second the size of an element.
#include "formats/io/codecs.hpp"

#include <cstdlib>
#include <cstring>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using flowrun::formats::Codec;
  constexpr std::int64_t room = 2000;
  constexpr int kinds = static_cast<int>(Codec::Kind::delta) + 1;
  if (size < 2) return 0;
  const flowrun::formats::Bytes packed(static_cast<std::int64_t>(size - 2));
  std::memcpy(packed.data(), data + 2, size - 2);
  const auto bytes =
      unpack(Codec{static_cast<Codec::Kind>(data[0] % kinds), data[1]}, packed, room);
  if (bytes && bytes->size > std::max(room, packed.size)) std::abort();
  return 0;
}
