#include "sorting/networks.hpp"

#include <algorithm>
#include <bit>

namespace flowrun::eigen {

std::vector<Exchange> sorting_network(Count wires) {
  std::vector<Exchange> exchanges;
  const auto top = static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(wires)) / 2);
  for (Count bit = top; bit > 0; bit /= 2) {
    const auto add_layer = [&](Count distance, Count side) {
      for (Count low = 0; low + distance < wires; ++low) {
        if ((low & bit) != side) continue;
        exchanges.push_back(
            {static_cast<std::uint16_t>(low), static_cast<std::uint16_t>(low + distance)});
      }
    };
    add_layer(bit, 0);
    for (Count reach = top; reach > bit; reach /= 2) add_layer(reach - bit, bit);
  }
  return exchanges;
}

std::vector<Exchange> selection_network(Count wires, Count order) {
  const std::vector<Exchange> all = sorting_network(wires);
  std::vector<bool> matters(wires);
  matters[order] = true;
  std::vector<Exchange> kept;
  for (auto exchange = all.rbegin(); exchange != all.rend(); ++exchange) {
    if (!matters[exchange->low] && !matters[exchange->high]) continue;
    matters[exchange->low] = true;
    matters[exchange->high] = true;
    kept.push_back(*exchange);
  }
  std::reverse(kept.begin(), kept.end());
  return kept;
}

}  // namespace flowrun::eigen
