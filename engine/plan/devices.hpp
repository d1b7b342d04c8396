// Turns a backend's name and a `device` key into devices.
#pragma once

#include "backend/registry.hpp"

namespace flowrun::plan {

struct DeviceChoice {
  backend::Plugin* plugin = nullptr;
  std::vector<std::size_t> devices;  ///< empty where there is none to be had
  std::string why_none;
  bool is_broken = false;  ///< something is installed, and fails
};

/// `wanted` is empty (the first device), `all`, an index, or part of a name in any letter case.
DeviceChoice choose_devices(backend::Registry& registry, const std::string& backend,
                            const std::string& wanted);

}  // namespace flowrun::plan
