#include "interpreter/machine.hpp"

#include <cstring>
#include <utility>

namespace flowrun::eigen {
namespace {

/// Fills the first `bytes` with copies of the first `period`.
void repeat_bytes(std::byte* data, Count period, Count bytes) {
  for (Count done = period; done < bytes; done *= 2) {
    std::memcpy(data + done, data, std::min(done, bytes - done));
  }
}

}  // namespace

Machine::Machine(const Script& script, const flowrun_launch& launch)
    : script_(script), launch_(launch), memory_(script.memory_bytes) {
  cells_.reserve(script.cells.size());
  for (const Cell& cell : script.cells) cells_.push_back({memory_.data() + cell.offset});
  for (const Step& step : script.prologue) perform(step, 0, std::min(block_length, script.size));
}

void Machine::run(Count position, Count count, const void* filtered, Count pitch) {
  filtered_pitch_ = pitch;
  filtered_ = static_cast<const std::byte*>(filtered);
  if (script_.prefetch_turns > 0) plan_prefetch(position, count);
  for (const Step& step : script_.body) {
    perform(step, position, count);
    if (step.loop != nullptr && !script_.cells[step.out].is_scalar) prefetcher_.advance(1);
  }
  if (script_.alarm != none && script_.options.poison == Poison::flag) note_alarms(position, count);
}

void Machine::list_loads(Count position, Count count, Prefetcher& prefetcher) const {
  for (const Step& load : script_.streamed) {
    const std::byte* array =
        bound(launch_, script_.program.accesses[load.immediate].slot, load.width);
    for (Count done = 0; done < count;) {
      const Patch row = script_.layouts[load.immediate].patch(position + done, count - done);
      prefetcher.add(array + row.first * load.width, row.columns * load.width);
      done += row.columns;
    }
  }
}

void Machine::plan_prefetch(Count position, Count count) {
  prefetcher_.restart(script_.prefetch_turns);
  const Count next = std::exchange(expected_, std::nullopt).value_or(position + count);
  if (next + count > script_.size) return;
  list_loads(next, count, prefetcher_);
  if (!is_aimed_) return;
  const Count further = script_.positions.address(next) - script_.positions.address(position);
  for (std::size_t sink = 0; sink < script_.results.size(); ++sink) {
    const auto* place = static_cast<const std::byte*>(cells_[script_.results[sink]].place);
    const Count width = script_.result_widths[sink];
    prefetcher_.add(place + further * width, count * width);
  }
}

void Machine::store(Count position, Count count, std::byte* out, const std::byte* filtered) {
  const Count width = script_.result_widths[0];
  for (const Count end = position + count; position < end; position += count) {
    count = script_.fit(position, end - position);
    aim(0, out);
    run(position, count, filtered);
    if (result(0) != out) std::memcpy(out, result(0), count * width);
    out += count * width;
    filtered += count * filtered_width_;
  }
}

const std::byte* Machine::view(Count position, Count count, std::byte* room) {
  if (script_.body.size() == 1 && script_.alarm == none) {
    const Step& step = script_.body[0];
    if (step.kind == Step::Kind::load && step.out == script_.results[0]) {
      aim(0, room);
      perform(step, position, count);
      return static_cast<const std::byte*>(result(0));
    }
  }
  store(position, count, room);
  return room;
}

void Machine::perform(const Step& step, Count position, Count count) {
  if (script_.cells[step.out].is_scalar) count = 1;
  const auto operand = [&](int which) {
    return step.operands[which] == none ? nullptr : cells_[step.operands[which]].values;
  };
  const auto binding = [&] {
    return launch_.bindings[script_.program.accesses[step.immediate].slot];
  };
  void* place = cells_[step.out].place;
  const void*& value = cells_[step.out].values;
  value = place;
  switch (step.kind) {
    case Step::Kind::compute: return step.loop(place, operand(0), operand(1), operand(2), count);
    case Step::Kind::chain: return follow(script_.chains[step.immediate], count);
    case Step::Kind::constant: std::memcpy(place, &step.immediate, step.width); return;
    case Step::Kind::param: std::memcpy(place, &launch_.params[step.immediate], step.width); return;
    case Step::Kind::spread: return step.fetch(place, operand(0), {.columns = count, .stride = 0});
    case Step::Kind::load: value = fetch(step, binding().buffer, position, count); return;
    case Step::Kind::index: value = fetch(step, nullptr, position, count); return;
    case Step::Kind::filtered:
      value = filtered_ + static_cast<Count>(step.immediate) * filtered_pitch_;
      filtered_width_ = step.width;
      return;
    case Step::Kind::random: {
      const RandomKey key{*static_cast<const std::uint64_t*>(operand(0)),
                          *static_cast<const std::uint32_t*>(operand(1))};
      fetch(step, &key, position, count);
      return;
    }
    case Step::Kind::gather: {
      const Count start = script_.layouts[step.immediate].is_constant() ? binding().offset : 0;
      const auto* table = static_cast<const std::byte*>(binding().buffer) + start * step.width;
      return step.loop(place, operand(0), table, nullptr, count);
    }
  }
}

void Machine::follow(const ChainOfCells& chain, Count count) {
  links_.resize(chain.links.size());
  for (std::size_t k = 0; k < links_.size(); ++k) {
    const auto [kind, cell] = chain.links[k];
    if (kind == Link::Kind::store) cells_[cell].values = cells_[cell].place;
    links_[k] = {kind, script_.cells[cell].is_scalar, const_cast<void*>(cells_[cell].values)};
  }
  constexpr int wary_for = 32;
  const Count slice = script_.prefetch_turns == 0 ? count : chain_slice;
  for (Count start = 0; start < count; start += slice) {
    const bool has_denormals = chain.loop(links_, start, std::min(start + slice, count), wary_ > 0);
    wary_ = has_denormals ? wary_for : std::max(wary_ - 1, 0);
    if (script_.prefetch_turns > 0) prefetcher_.advance(1);
  }
}

const void* Machine::fetch(const Step& step, const void* source, Count position, Count count) {
  CellState& cell = cells_[step.out];
  if (cell.supplied != nullptr) return cell.supplied;
  if (step.period == 0 || count > block_length)
    return fetch_into(static_cast<std::byte*>(cell.place), step, source, position, count);
  if (cell.repeats.data() == nullptr) {
    const Count bytes = (step.period + block_length) * step.width;
    std::byte* room = cell.repeats.reserve(bytes);
    std::memmove(room, fetch_into(room, step, source, 0, step.period), step.period * step.width);
    repeat_bytes(room, step.period * step.width, bytes);
  }
  return cell.repeats.data() + position % step.period * step.width;
}

const void* Machine::fetch_into(std::byte* place, const Step& step, const void* source,
                                Count position, Count count) const {
  const Layout& layout = script_.layouts[step.immediate];
  const Count offset = launch_.bindings[script_.program.accesses[step.immediate].slot].offset;
  for (Count done = 0; done < count;) {
    Patch patch = layout.patch(position + done, count - done);
    patch.first += offset;
    const bool contiguous = patch.columns == count && (patch.stride == 1 || count == 1);
    if (contiguous && step.kind == Step::Kind::load) {
      return static_cast<const std::byte*>(source) + patch.first * step.width;
    }
    const Count length = patch.rows * patch.columns;
    if (patch.row_stride == 0) patch.rows = 1;
    std::byte* out = place + done * step.width;
    step.fetch(out, source, patch);
    repeat_bytes(out, patch.rows * patch.columns * step.width, length * step.width);
    done += length;
  }
  return place;
}

void Machine::note_alarms(Count position, Count count) {
  const auto* flags = static_cast<const std::uint8_t*>(cells_[script_.alarm].values);
  const void* first = std::memchr(flags, 1, count);
  if (first == nullptr) return;
  for (Count i = static_cast<const std::uint8_t*>(first) - flags; i < count; ++i) {
    if (flags[i] == 0) continue;
    if (const Count number = script_.positions.address(position + i); number < alarm_.number) {
      alarm_ = {number, position + i};
      std::copy_n(filtered_ + i * filtered_width_, filtered_width_,
                  reinterpret_cast<std::byte*>(&alarm_.filtered));
    }
    if (script_.positions.row_length() == script_.size) break;  // later ones have higher numbers
  }
}

sdk::Trap Machine::trap() const {
  if (alarm_.position < 0) return {};
  ScriptOptions options = script_.options;
  options.poison = Poison::origin;
  const Script exact(script_.program, script_.sinks, options);
  Machine machine(exact, launch_);
  machine.run(alarm_.position, 1, &alarm_.filtered);
  return {*static_cast<const std::uint32_t*>(machine.cells_[exact.alarm].values), alarm_.number};
}

}  // namespace flowrun::eigen
