// The conformance suite on the shipped backends, which may refuse nothing, except that a GPU
// leaves back-projection to its decomposition.
//
// BACKENDS=eigen,opencl-cpu  the backends to test
// CASES='sort,reduce int8'   only the cases with one of these in their name
// SIZES=small                for a simulator
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "backend/registry.hpp"
#include "conformance/suite.hpp"
#include "support/catch.hpp"

using namespace flowrun;

namespace {

std::vector<std::string> setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  std::istringstream text(value == nullptr ? otherwise : value);
  std::vector<std::string> items;
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

std::vector<conformance::Case> chosen_cases() {
  const bool small = setting("SIZES", "full").at(0) == "small";
  auto cases = conformance::all_cases(small ? conformance::Scale::small : conformance::Scale::full);
  const std::vector<std::string> wanted = setting("CASES", ":");
  std::erase_if(cases, [&](const conformance::Case& each) {
    return std::ranges::none_of(
        wanted, [&](const auto& part) { return each.name().find(part) != std::string::npos; });
  });
  return cases;
}

}  // namespace

TEST_CASE("every backend does what the ABI says") {
  const std::vector<conformance::Case> cases = chosen_cases();
  REQUIRE(!cases.empty());
  backend::Registry registry;
  for (const std::string& name : setting("BACKENDS", "eigen,opencl-cpu")) {
    backend::Plugin* plugin = registry.find(name);
    INFO("backend " << name);
    REQUIRE(plugin != nullptr);
    INFO(plugin->devices().remark);
    REQUIRE(!plugin->devices().devices.empty());
    backend::Context context(*plugin, 0);
    for (const conformance::Case& each : cases) {
      const bool is_decomposed = name == "opencl-gpu" && each.primitive == "backproject";
      const conformance::Finding finding = each.run(context);
      INFO(each.name() << "\n" << finding.detail);
      CHECK(std::string(conformance::name_of(finding.verdict)) ==
            (is_decomposed ? "refused" : "passed"));
    }
  }
}
