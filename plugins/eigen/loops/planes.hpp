// Lanes seen as states, whose fields lie in separate planes so that loops over them vectorise.
#pragma once

#include "loops/states.hpp"

namespace flowrun::eigen::LEVEL {

template <class State>
class Planes;

template <class... Field>
class Planes<std::tuple<Field...>> {
 public:
  explicit Planes(Lanes lanes) {
    int plane = 0;
    const auto next = [&] { return lanes.planes + 8 * lanes.capacity * plane++; };
    planes_ = {reinterpret_cast<Field*>(next()) + lanes.first...};
  }
  std::tuple<Field...> operator[](Count lane) const {
    return std::apply([lane](Field*... plane) { return std::tuple(plane[lane]...); }, planes_);
  }
  void set(Count lane, std::tuple<Field...> state) const {
    std::apply([&](Field*... plane) { std::tie(plane[lane]...) = state; }, planes_);
  }

 private:
  std::tuple<Field*...> planes_;
};

template <class C>
using PlanesOf = Planes<typename C::State>;

template <class C>
void clear_lanes(Lanes lanes, Count count) {
  const PlanesOf<C> states(lanes);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) states.set(i, C::empty);
}

}  // namespace flowrun::eigen::LEVEL
