// The Fourier transform along one axis of a program, and a second program over what comes out.
#pragma once

#include <flowrun/numerics.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Fft {
  static constexpr const char* name = "fft";

  flowrun_fft_kind kind = FLOWRUN_FFT_COMPLEX;
  std::int64_t length = 0;
  std::size_t axis = 0;
  Program source;
  std::vector<ValueId> parts;  ///< real and imaginary, or only real
  Program result;
  std::vector<ValueId> stores;

  bool operator==(const Fft&) const = default;

  std::vector<ProgramUse> programs() {
    std::vector<ProgramUse> uses{{&source, {}, false}, {&result, {}, false}};
    for (ValueId& part : parts) uses[0].values.push_back(&part);
    for (ValueId& store : stores) uses[1].values.push_back(&store);
    return uses;
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    std::vector<ArrayType> types;
    for (const ValueId store : stores) types.push_back({result.dtype_of(store), result.extents});
    return types;
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("{} of {} along {}, of v{}, stores v{}",
                       std::array{"complex", "from real", "to real"}.at(kind), length, axis,
                       fmt::join(parts, " v"), fmt::join(stores, " v"));
  }

  [[nodiscard]] Domain domain() const { return Domain::of(result.extents, axis); }

  std::vector<OperandView> cut(const Slab& slab) {
    source.cut(slab);
    result.cut(slab);
    return {};
  }

  bool batch(Batcher& batcher) {
    for (const ProgramUse& use : programs()) batcher.add_axis(use);
    ++axis;
    return true;
  }

  [[nodiscard]] double work() const {
    const auto steps =
        static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(length)));
    return source.work() + result.work() +
           static_cast<double>(points()) * static_cast<double>(2 * steps);
  }

  /// A long transform goes through memory between its passes; on a device so does a strided one.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& backend) const {
    const std::int64_t longest = !backend.on_device                         ? 4096
                                 : around_axis(result.extents, axis)[2] > 1 ? 256
                                                                            : 2048;
    const std::int64_t line = kind == FLOWRUN_FFT_COMPLEX ? length : length / 2;
    const std::int64_t copies = line <= longest ? 0 : line <= 1 << 16 ? 1 : 2;
    return copies * points() * 2 * size_of(source.dtype_of(parts[0]));
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    std::vector kinds(source.extents.size(), AxisKind::plain);
    kinds.at(axis) = AxisKind::fixed;
    const std::vector<std::size_t> kept = join_axes({&source, &result}, kinds);
    axis = static_cast<std::size_t>(std::ranges::find(kept, axis) - kept.begin());
    std::vector<flowrun_store> encoded;
    for (const ValueId value : stores) encoded.push_back({value, count_of(encoded)});
    encoder.identify(kind, length, axis, parts, encoded);
    encoder.describe(flowrun_fft{.kind = kind,
                                 .source = encoder.add(source),
                                 .result = encoder.add(result),
                                 .stores = encoder.keep(std::move(encoded)),
                                 .length = length,
                                 .store_count = count_of(stores),
                                 .axis = static_cast<std::uint32_t>(axis),
                                 .real = parts[0],
                                 .imaginary = parts.size() > 1 ? parts[1] : none});
  }

 private:
  /// The complex numbers of all lines.
  [[nodiscard]] std::int64_t points() const {
    const Shape lines = around_axis(result.extents, axis);
    return lines[0] * lines[2] * (kind == FLOWRUN_FFT_COMPLEX ? length : length / 2);
  }
};

}  // namespace flowrun::ir
