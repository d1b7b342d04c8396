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
  for (const Cell& cell : script.cells)
    cells_.push_back({memory_.data() + cell.offset, memory_.data() + cell.offset});
  body_.reserve(script.body.size());
  for (const Step& step : script.body) {
    const bool is_plain = step.kind == Step::Kind::compute && !script.cells[step.out].is_scalar;
    const auto cell = [&](std::uint32_t number) { return &cells_[number == none ? 0 : number]; };
    const auto [a, b, c] = step.operands;
    body_.push_back(
        {&step, is_plain ? step.loop : nullptr, cell(step.out), {cell(a), cell(b), cell(c)}});
  }
  for (const ChainOfCells& chain : script.chains) {
    std::vector<Link>& links = chains_.emplace_back();
    links.reserve(chain.links.size());
    for (const auto& [code, a, b, out] : chain.links) {
      links.push_back({code, &cells_[a].values, b == none ? nullptr : &cells_[b].values,
                       out == none ? nullptr : &cells_[out].place});
    }
  }
  for (const Step& step : script.prologue) {
    perform(step, 0, std::min(block_length, script.size));
    cells_[step.out].is_settled = true;
  }
  if (script.tables) make_tables();
}

void Machine::make_tables() {
  const Script& maker = *script_.tables;
  const Count period = script_.period;
  for (const Count width : maker.result_widths)
    tables_.emplace_back((period + block_length) * width);
  Machine machine(maker, launch_);
  for (Count done = 0, count = 0; done < period; done += count) {
    count = maker.fit(done, period - done);
    machine.run_into(done, count, tables_.size(), [&](std::size_t k) {
      return tables_[k].data() + done * maker.result_widths[k];
    });
  }
  for (std::size_t k = 0; k < tables_.size(); ++k) {
    const Count width = maker.result_widths[k];
    repeat_bytes(tables_[k].data(), period * width, (period + block_length) * width);
  }
}

void Machine::run(Count position, Count count, const void* filtered, Count pitch) {
  filtered_pitch_ = pitch;
  filtered_ = static_cast<const std::byte*>(filtered);
  const bool prefetches = script_.prefetch_turns > 0;
  if (prefetches && shared_prefetcher_ == nullptr) plan_prefetch(position, count);
  for (const auto& [step, loop, out, operands] : body_) {
    if (loop != nullptr) {
      loop(out->place, operands[0]->values, operands[1]->values, operands[2]->values, count);
    } else if (step->kind == Step::Kind::chain) {
      follow(step->immediate, count);
    } else if (!out->is_settled) {
      perform(*step, position, count);
    }
    if (prefetches && step->loop != nullptr && !script_.cells[step->out].is_scalar)
      prefetcher().advance(1);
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
  if (const auto held = rows_in_place(position, 1, count)) return held->values;
  store(position, count, room);
  return room;
}

std::optional<Machine::Rows> Machine::rows_in_place(Count position, Count rows,
                                                    Count length) const {
  if (script_.body.size() != 1 || script_.alarm != none) return std::nullopt;
  const Step& step = script_.body[0];
  if (step.kind != Step::Kind::load || step.out != script_.results[0]) return std::nullopt;
  const Patch patch = script_.layouts[step.immediate].patch(position, rows * length);
  const bool is_dense = patch.columns == rows * length;
  if (patch.stride != 1 || !(is_dense || (patch.rows == rows && patch.columns == length)))
    return std::nullopt;
  const std::uint32_t slot = script_.program.accesses[step.immediate].slot;
  return Rows{bound(launch_, slot, step.width) + patch.first * step.width,
              is_dense ? length : patch.row_stride};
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
  switch (step.kind) {
    case Step::Kind::compute: return step.loop(place, operand(0), operand(1), operand(2), count);
    case Step::Kind::chain: return follow(step.immediate, count);
    case Step::Kind::constant: std::memcpy(place, &step.immediate, step.width); return;
    case Step::Kind::param: std::memcpy(place, &launch_.params[step.immediate], step.width); return;
    case Step::Kind::spread: return step.fetch(place, operand(0), {.columns = count, .stride = 0});
    case Step::Kind::load:
      value = fetch(step, binding().buffer, binding().offset, position, count);
      return;
    case Step::Kind::shifted_load: {
      const Count offset = binding().offset + *static_cast<const Count*>(operand(0));
      value = fetch(step, binding().buffer, offset, position, count);
      return;
    }
    case Step::Kind::index: fetch(step, nullptr, binding().offset, position, count); return;
    case Step::Kind::repeat:
      value = tables_[step.immediate].data() + position % script_.period * step.width;
      return;
    case Step::Kind::filtered:
      value = filtered_ + static_cast<Count>(step.immediate) * filtered_pitch_;
      filtered_width_ = step.width;
      return;
    case Step::Kind::random: {
      const RandomKey key{*static_cast<const std::uint64_t*>(operand(0)),
                          *static_cast<const std::uint32_t*>(operand(1))};
      fetch(step, &key, binding().offset, position, count);
      return;
    }
    case Step::Kind::gather: {
      const Count start = binding().offset + script_.layouts[step.immediate].address(position);
      const auto* table = static_cast<const std::byte*>(binding().buffer) + start * step.width;
      return step.loop(place, operand(0), table, nullptr, count);
    }
    case Step::Kind::absolute_gather:
      return step.loop(place, operand(0), binding().buffer, nullptr, count);
  }
}

void Machine::follow(std::size_t chain, Count count) {
  constexpr int wary_for = 32;
  const Chain loop = script_.chains[chain].loop;
  const Count slice = script_.prefetch_turns == 0 ? count : chain_slice;
  for (Count start = 0; start < count; start += slice) {
    const bool has_denormals =
        loop(chains_[chain], start, std::min(start + slice, count), wary_ > 0);
    wary_ = has_denormals ? wary_for : std::max(wary_ - 1, 0);
    if (script_.prefetch_turns > 0) prefetcher().advance(1);
  }
}

/// Gives the values' address, which is the step's place unless an array holds them side by side.
const void* Machine::fetch(const Step& step, const void* source, Count offset, Count position,
                           Count count) const {
  auto* place = static_cast<std::byte*>(cells_[step.out].place);
  const Layout& layout = script_.layouts[step.immediate];
  const bool is_array = step.kind == Step::Kind::load || step.kind == Step::Kind::shifted_load;
  for (Count done = 0; done < count;) {
    Patch patch = layout.patch(position + done, count - done);
    patch.first += offset;
    const bool contiguous = patch.columns == count && (patch.stride == 1 || count == 1);
    if (contiguous && is_array) {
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
