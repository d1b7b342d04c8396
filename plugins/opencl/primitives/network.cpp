#include "primitives/network.hpp"

#include <algorithm>

namespace flowrun::opencl {
namespace {

Wires every_other(const Wires& wires, std::size_t first) {
  Wires picked;
  for (std::size_t i = first; i < wires.size(); i += 2) picked.push_back(wires[i]);
  return picked;
}

Wires merge_wires(Network& network, const Wires& a, const Wires& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  if (a.size() == 1 && b.size() == 1) {
    network.exchanges.emplace_back(a[0], b[0]);
    return {a[0], b[0]};
  }
  const Wires even = merge_wires(network, every_other(a, 0), every_other(b, 0));
  const Wires odd = merge_wires(network, every_other(a, 1), every_other(b, 1));
  Wires merged = {even[0]};
  for (std::size_t i = 0; merged.size() < a.size() + b.size(); ++i) {
    if (i < odd.size()) merged.push_back(odd[i]);
    if (i + 1 < even.size()) merged.push_back(even[i + 1]);
    if (i < odd.size() && i + 1 < even.size()) network.exchanges.emplace_back(odd[i], even[i + 1]);
  }
  return merged;
}

Wires merge_runs(Network& network, const std::vector<Wires>& runs, std::size_t first,
                 std::size_t count) {
  if (count == 1) return runs[first];
  const std::size_t half = (count + 1) / 2;
  const Wires a = merge_runs(network, runs, first, half);
  return merge_wires(network, a, merge_runs(network, runs, first + half, count - half));
}

}  // namespace

Network sorting_network(const std::vector<std::size_t>& run_lengths) {
  Network network;
  std::vector<Wires> runs;
  std::uint16_t next = 0;
  for (const std::size_t length : run_lengths) {
    std::vector<Wires> singles(length);
    std::ranges::generate(singles, [&] { return Wires{next++}; });
    runs.push_back(merge_runs(network, singles, 0, length));
  }
  network.order = merge_runs(network, runs, 0, runs.size());
  return network;
}

Macro each_exchange(const Network& network) {
  std::string text;
  for (const auto& [low, high] : network.exchanges) text += fmt::format("DO({}, {}) ", low, high);
  return {"EACH_EXCHANGE(DO)", text};
}

}  // namespace flowrun::opencl
