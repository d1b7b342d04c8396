// Chooses among the builds of the inner loops.
#include <flowrun/status.hpp>

#include "loops.hpp"

#ifdef __x86_64__
// Unlike the compiler's own test, glibc's heeds GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2.
#include <sys/platform/x86.h>
#endif

namespace flowrun::eigen {

namespace generic {
extern const Loops table;
}
namespace x86_64 {
extern const Loops table;
}
namespace x86_64_v3 {
extern const Loops table;
}
namespace x86_64_v4 {
extern const Loops table;
}

namespace {

#ifdef __x86_64__
[[maybe_unused]] bool runs_v3() {
  return CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA) && CPU_FEATURE_ACTIVE(BMI1) &&
         CPU_FEATURE_ACTIVE(BMI2) && CPU_FEATURE_ACTIVE(F16C) && CPU_FEATURE_ACTIVE(LZCNT) &&
         CPU_FEATURE_ACTIVE(MOVBE);
}

[[maybe_unused]] bool runs_v4() {
  return runs_v3() && CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW) &&
         CPU_FEATURE_ACTIVE(AVX512CD) && CPU_FEATURE_ACTIVE(AVX512DQ) &&
         CPU_FEATURE_ACTIVE(AVX512VL);
}
#endif

const Loops& choose_level() {
#ifdef FLOWRUN_HAS_X86_64_V4
  if (runs_v4()) return x86_64_v4::table;
#endif
#ifdef FLOWRUN_HAS_X86_64_V3
  if (runs_v3()) return x86_64_v3::table;
#endif
#if defined(FLOWRUN_HAS_X86_64)
  return x86_64::table;
#elif defined(FLOWRUN_HAS_GENERIC)
  return generic::table;
#else
  throw sdk::Refused(
      "this build needs a newer processor; build it again with x86-64 in FLOWRUN_EIGEN_LEVELS");
#endif
}

}  // namespace

const Loops& loops() {
  static const Loops& chosen = choose_level();
  return chosen;
}

}  // namespace flowrun::eigen
