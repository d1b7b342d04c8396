// zlib streams, through libdeflate, which only the modules link.
#pragma once

#include <libdeflate.h>

#include <cstdint>
#include <memory>
#include <new>
#include <string_view>

namespace flowrun::formats {

/// Returns the bytes that the stream held; -1 where it is damaged, or holds more than `room`.
inline std::int64_t inflate_into(std::string_view stream, void* into, std::int64_t room) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  std::size_t bytes = 0;
  const auto outcome = libdeflate_zlib_decompress(inflater.get(), stream.data(), stream.size(),
                                                  into, static_cast<std::size_t>(room), &bytes);
  return outcome == LIBDEFLATE_SUCCESS ? static_cast<std::int64_t>(bytes) : -1;
}

}  // namespace flowrun::formats
