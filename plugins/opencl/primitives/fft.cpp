// fft: splits a length into passes and stages of fft.cl or fft_cpu.cl, and tabulates their roots of
// unity.
#include <algorithm>
#include <flowrun/reference/fft.hpp>
#include <numeric>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

// A work-item holds so many complex numbers in registers.
constexpr std::int64_t largest_butterfly = 16;
// A power of a long transform's root is the product of two entries of short tables.
constexpr std::int64_t root_split = 4096;
// From so many adjacent lines on, work-items go across them.
constexpr std::int64_t wide_enough = 4;
// A CPU holds the points of a bundle of lines in vectors of this size, and evaluates programs over
// runs of so many lanes.
constexpr std::int64_t bundle_bytes = 64;
constexpr std::int64_t run_lanes = 256;

std::vector<std::int64_t> factors_up_to(std::int64_t points, std::int64_t most) {
  if (points == 1) return {1};
  return sdk::even_factors(points, std::max(most, sdk::prime_factors(points).back()));
}

class FftWriter {
 public:
  FftWriter(const sdk::Transform& fft, Module& module) : fft_(fft), module_(module) {
    const Target& target = module.target();
    if (target.is_cpu) {
      capacity_ = cpu_private_bytes / bundle_bytes;
      sizes_ = factors_up_to(fft.points(), fft.points() <= capacity_ ? capacity_ : capacity_ / 4);
      return;
    }
    const std::int64_t group = target.group == 1 ? 256 : std::max<std::int64_t>(target.group, 16);
    capacity_ = std::min(largest_butterfly * group * 8 / complex_bytes(),
                         target.local_bytes / complex_bytes() * 15 / 16);
    // Lines that lie side by side must be read eight at a time, to use what a GPU fetches.
    const std::int64_t longest = fft.inner < wide_enough ? capacity_ : capacity_ / 8;
    sizes_ = fft.points() <= longest ? std::vector{fft.points()}
                                     : factors_up_to(fft.points(), capacity_ / 8);
  }

  struct Launch {
    std::string kernel;
    std::int64_t items;
  };

  std::vector<Launch> write() {
    add_programs();
    const bool is_split = sizes_.size() > 1;
    const std::int64_t points = fft_.points();
    const std::int64_t halves = fft_.kind == FLOWRUN_FFT_COMPLEX ? 0 : points;
    module_.define({{"POINTS", points},
                    {"INNER", fft_.inner},
                    {"PASSES", std::ssize(sizes_)},
                    {"ROOT_SPLIT", root_split},
                    {"HALVES", add_roots(halves, 1, fft_.length)},
                    {"LOW_POWERS", add_roots(is_split ? root_split : 1, 1, points)},
                    {"HIGH_POWERS", add_roots(ceil_div(points, root_split), root_split, points)}});
    module_.adopt(fft_.dtype());
    const bool is_cpu = module_.target().is_cpu;
    if (is_cpu) module_.define({{"BUNDLE", bundle()}, {"BUNDLE_PARTS", 2 * bundle()}});
    module_.include(is_cpu ? "fft_cpu.cl" : "fft.cl");
    std::vector<Launch> launches;
    for (std::int64_t done = 1; const std::int64_t size : sizes_) {
      launches.push_back(is_cpu ? add_cpu_pass(size, done) : add_pass(size, done));
      done *= size;
    }
    if (is_split && fft_.kind == FLOWRUN_FFT_FROM_REAL) {
      launches.push_back({"separate", fft_.outer * (points / 2 + 1) * fft_.inner});
    }
    return launches;
  }

  [[nodiscard]] std::int64_t complex_bytes() const { return 2 * bytes_of(fft_.dtype()); }

  Buffer table(Context& context) const {
    if (fft_.dtype() == FLOWRUN_FLOAT64) return table_of(context, roots_);
    return table_of(context, std::vector<std::complex<float>>(roots_.begin(), roots_.end()));
  }

  /// For each pass on a CPU, where its outputs are once they are transformed in place.
  [[nodiscard]] const std::vector<std::int32_t>& places() const { return places_; }

 private:
  [[nodiscard]] std::int64_t bundle() const { return bundle_bytes / complex_bytes(); }

  // Powers 0, step, 2 step... of the nth root. Gives where they begin.
  std::int64_t add_roots(std::int64_t count, std::int64_t step, std::int64_t n) {
    for (std::int64_t k = 0; k < count; ++k) roots_.push_back(sdk::unit_root(k * step, n));
    return std::ssize(roots_) - count;
  }

  void add_programs() {
    const bool is_cpu = module_.target().is_cpu;
    const std::int64_t lanes = is_cpu ? run_lanes : 1;
    const bool from_real = fft_.kind == FLOWRUN_FFT_FROM_REAL;
    const bool to_real = fft_.kind == FLOWRUN_FFT_TO_REAL;
    const std::uint32_t imaginary = from_real ? fft_.real : fft_.imaginary;
    Rendering result{.prefix = "result_", .filtered = type_name(fft_.dtype()), .filtered_parts = 2};
    std::string stores;
    bool stores_pairs = to_real && fft_.inner == 1 && fft_.outputs() % 2 == 0;
    for (const flowrun_store& store : fft_.stores) {
      result.sinks.push_back({store.value});
      stores += fmt::format("DO({}, {}, {}) ", type_name(fft_.result.dtype_of(store.value)),
                            module_.output(store.slot), value_name(store.value));
      stores_pairs &= module_.slots()[store.slot].alignment > 1;
    }
    // A CPU rounds each line up to whole runs, and a GPU only the last group.
    module_.cover(2 * (fft_.outer * fft_.length + (is_cpu ? fft_.outer : 1) * capacity_) *
                  fft_.inner);
    const bool is_padded = fft_.inputs() < (to_real ? fft_.points() + 1 : fft_.length);
    // The two elements of a real line that make a point are loaded as one.
    const bool reads_pairs = !is_cpu && from_real && fft_.inner == 1 && !is_padded;
    module_.define({{"READS_PAIRS", reads_pairs},
                    {"FROM_REAL", from_real},
                    {"TO_REAL", to_real},
                    {"INPUTS", fft_.inputs()},
                    {"OUTPUTS", fft_.outputs()},
                    {"IS_PADDED", is_padded},
                    {"IS_CROPPED", fft_.outputs() < (from_real ? fft_.points() + 1 : fft_.length)},
                    {"REAL", value_name(fft_.real)},
                    {"IMAGINARY", value_name(imaginary)},
                    {"EACH_STORE(DO)", stores},
                    {"STORES_PAIRS", stores_pairs}});
    add_program(fft_.source, reads_pairs ? 2 : lanes,
                {.sinks = {{fft_.real}, {imaginary}}, .prefix = "source_"});
    add_program(fft_.result, lanes, result);
  }

  // The skeleton goes on with the LANES of the last program.
  void add_program(const sdk::Program& program, std::int64_t lanes, const Rendering& rendering) {
    const std::size_t first_column = lanes > 1 && fft_.inner == 1 ? fft_.axis : fft_.axis + 1;
    const Layout layout{program.extents,
                        axes_between(0, fft_.axis),
                        axes_between(fft_.axis, first_column),
                        axes_between(first_column, program.rank()),
                        lanes,
                        module_.target().is_cpu};
    module_.add(fmt::format("#undef LANES\n#define LANES {}\n", lanes));
    render_program(module_, program, layout, rendering);
  }

  void require_butterfly(std::int64_t radix) {
    if (!butterflies_.insert(radix).second) return;
    if (radix == 1) return module_.add("#define butterfly_1(v)\n");
    const std::int64_t prime = sdk::prime_factors(radix).front();
    const std::int64_t factor = prime == radix ? 1 : radix % 4 == 0 && radix > 4 ? 4 : prime;
    if (factor > 1) {
      require_butterfly(factor);
      require_butterfly(radix / factor);
    }
    std::string roots;
    for (std::int64_t k = 0; k < radix; ++k) {
      const std::complex<double> root = sdk::unit_root(k, radix);
      roots += fmt::format("(Root)({0:a}{2}, {1:a}{2}), ", root.real(), root.imag(),
                           fft_.dtype() == FLOWRUN_FLOAT32 ? "f" : "");
    }
    module_.include(
        "fft.cl#butterfly",
        {{"RADIX", radix}, {"FACTOR", factor}, {"OTHER", radix / factor}, {"ROOTS", roots}});
  }

  Launch add_pass(std::int64_t size, std::int64_t done) {
    const Target& target = module_.target();
    const std::int64_t width = fft_.points() / size * fft_.inner;
    const std::int64_t pitch = (size + size / 16) | 1;
    const bool reads_across = width >= wide_enough;
    const bool writes_across = done * fft_.inner >= wide_enough;
    std::int64_t lines = std::min({capacity_ / size, target.local_bytes / complex_bytes() / pitch,
                                   std::max<std::int64_t>(2 * target.group, 16),
                                   power_of_two_above(fft_.outer * width)});
    if (reads_across) lines = power_of_two_below(lines);
    const auto macros = [&](Macros more) {
      more.insert(more.end(), {{"PASS(name)", fmt::format("name##_{}", done)},
                               {"SIZE", size},
                               {"DONE", done},
                               {"WIDTH", width},
                               {"LINES", lines},
                               {"PITCH", pitch}});
      return more;
    };
    module_.include("fft.cl#pass", macros({}));
    std::string stages;
    for (std::int64_t made = 1; const std::int64_t radix : factors_up_to(size, largest_butterfly)) {
      require_butterfly(radix);
      const std::int64_t twiddles = std::ssize(roots_);
      for (std::int64_t r = 0; r < radix; ++r) add_roots(made, r, made * radix);
      const std::string name = fmt::format("stage_{}_{}", done, made);
      module_.include("fft.cl#stage",
                      macros({{"STAGE", name},
                              {"RADIX", radix},
                              {"MADE", made},
                              {"TWIDDLES", twiddles},
                              {"IS_ACROSS", made == 1 ? reads_across : writes_across}}));
      stages += name + "(WITH_TABLES, cells); ";
      made *= radix;
    }
    module_.include("fft.cl#kernel", macros({{"STAGES", stages}, {"IS_ACROSS", writes_across}}));
    return {fmt::format("transform_{}", done), ceil_div(fft_.outer * width, lines) * target.group};
  }

  Launch add_cpu_pass(std::int64_t size, std::int64_t done) {
    const std::int64_t roots = add_roots(size, 1, size);
    const std::vector<std::int64_t> radices = factors_up_to(size, 8);
    std::string stages;
    for (std::int64_t length = size; const std::int64_t radix : radices) {
      require_butterfly(radix);
      const std::string name = fmt::format("stage_{}_{}", done, length);
      module_.include("fft_cpu.cl#stage",
                      {{"STAGE", name}, {"RADIX", radix}, {"LENGTH", length}, {"SIZE", size}});
      stages += fmt::format("{}(table + {}, x); ", name, roots);
      length /= radix;
    }
    const std::int64_t first_place = std::ssize(places_);
    for (std::int64_t k = 0; k <= size; ++k) {
      places_.push_back(static_cast<std::int32_t>(k < size ? sdk::reversed_digits(k, radices) : k));
    }
    const std::int64_t width = fft_.points() / size * fft_.inner;
    const std::int64_t span = fft_.inner > 1 ? fft_.inner : done > 1 ? done : width;
    const std::int64_t bundles = std::min(
        {power_of_two_below(capacity_ / size), run_lanes / bundle(), ceil_div(span, bundle())});
    module_.include("fft_cpu.cl#pass", {{"PASS(name)", fmt::format("name##_{}", done)},
                                        {"SIZE", size},
                                        {"DONE", done},
                                        {"WIDTH", width},
                                        {"BUNDLES", bundles},
                                        {"PLACES", first_place},
                                        {"STAGES", stages}});
    return {fmt::format("transform_{}", done),
            width == 1 ? ceil_div(fft_.outer, bundle())
                       : fft_.outer * (width / span) * ceil_div(span, bundles * bundle())};
  }

  const sdk::Transform& fft_;
  Module& module_;
  std::int64_t capacity_ = 0;  // of a group, in complex numbers; on a CPU, in bundles of them
  std::vector<std::int64_t> sizes_;
  std::vector<std::complex<double>> roots_;
  std::vector<std::int32_t> places_;
  std::set<std::int64_t> butterflies_;
};

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_fft& given) {
  const sdk::Transform fft(given);
  Module module(setting.target, setting.slots);
  FftWriter writer(fft, module);
  const std::vector<FftWriter::Launch> launches = writer.write();
  const auto table = std::make_shared<Buffer>(writer.table(setting.context));
  const auto places = setting.target.is_cpu
                          ? std::make_shared<Buffer>(table_of(setting.context, writer.places()))
                          : nullptr;
  const std::int64_t bytes = fft.outer * fft.points() * fft.inner * writer.complex_bytes();
  return compile(setting, module, [=](Call& call) {
    cl_mem to = call.scratch(launches.size() > 1 ? bytes : 0);
    cl_mem from = call.scratch(launches.size() > 2 ? bytes : 0);
    for (const auto& [kernel, items] : launches) {
      std::vector<Call::Extra> extras{table->memory.get(), from, to};
      if (places) extras.emplace_back(places->memory.get());
      call.run(kernel, items, extras);
      std::swap(from, to);
    }
  });
}

}  // namespace flowrun::opencl
