#include "kernel/compiled_kernel.hpp"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

/// The place that a message begins with, as "FILE:LINE:".
std::optional<Location> place_named_by(std::string_view message) {
  message = message.substr(0, message.find('\n'));
  if (message.starts_with('<')) return {};
  for (auto colon = message.find(':'); colon != message.npos;
       colon = message.find(':', colon + 1)) {
    int line = 0;
    const char* last = message.data() + message.size();
    const auto [end, failure] = std::from_chars(message.data() + colon + 1, last, line);
    if (failure == std::errc() && end != last && *end == ':') {
      return Location{std::string(message.substr(0, colon)), line};
    }
  }
  return {};
}

std::int64_t at_least_one(std::uint64_t limit) {
  return static_cast<std::int64_t>(std::clamp<std::uint64_t>(limit, 1, 1 << 20));
}

backend::Prepared offer(backend::Context& context, const char* name, const void* detail = nullptr) {
  const flowrun_primitive primitive{.size = sizeof primitive, .name = name, .detail = detail};
  context.require_support(primitive);
  return context.prepare(primitive);
}

std::array<flowrun_binding, 2> bindings_of(const Rows& to, const Rows& from) {
  return {
      {{to.array.buffer->handle, to.first_byte()}, {from.array.buffer->handle, from.first_byte()}}};
}

}  // namespace

double* or_uncounted(double* seconds) {
  thread_local double uncounted = 0;
  return seconds != nullptr ? seconds : &uncounted;
}

void Copier::copy(const backend::DeviceArray& to, const backend::DeviceArray& from,
                  double* seconds) {
  constexpr std::int64_t least_timed = 64 << 10;  // timing a smaller one would cost more than it
  const bool is_timed = seconds != nullptr && from.type.bytes() >= least_timed;
  try {
    if (is_timed && !whole_) whole_ = offer(context_, "copy");
  } catch (const backend::Refusal&) {
    whole_.emplace();
  }
  if (!is_timed || !whole_ || !whole_->handle) return context_.copy(to, from);
  const auto bytes = static_cast<flowrun_scalar>(from.type.bytes());
  context_.launch(
      *whole_,
      {.bindings = bindings_of({to}, {from}).data(), .params = &bytes, .seconds = seconds});
}

void Copier::get_ready() {
  if (!rows_.handle) rows_ = offer(context_, "copy_rows");
}

void Copier::copy_rows(const Rows& to, const Rows& from, std::int64_t count, std::int64_t bytes,
                       double* seconds) {
  const flowrun_row_copy copy{.size = sizeof copy,
                              .length = static_cast<std::uint32_t>(bytes),
                              .rows = static_cast<std::uint64_t>(count),
                              .to_pitch = static_cast<std::uint64_t>(to.pitch),
                              .from_pitch = static_cast<std::uint64_t>(from.pitch)};
  context_.launch(rows_, {.bindings = bindings_of(to, from).data(),
                          .seconds = or_uncounted(seconds),
                          .detail = &copy});
}

const flowrun_source_extension& extension_for(const std::string& language,
                                              const backend::Plugin& plugin) {
  const auto* extension =
      static_cast<const flowrun_source_extension*>(plugin.extension(FLOWRUN_SOURCE_EXTENSION));
  if (extension == nullptr) {
    throw UnknownLanguage(fmt::format("{} runs no {} kernels", plugin.name(), language));
  }
  const std::vector<std::string> known(extension->languages,
                                       extension->languages + extension->language_count);
  if (std::ranges::count(known, language) == 0) {
    throw UnknownLanguage(
        fmt::format("{} runs no {} kernels, only {}", plugin.name(), language, joined(known)));
  }
  return *extension;
}

CompiledKernel::CompiledKernel(const ir::KernelCall& call, backend::Context& context, bool sanitize)
    : context_(context),
      extension_(extension_for(call.language, context.plugin())),
      details_(static_cast<const flowrun_source_details_extension*>(
          context.plugin().extension(FLOWRUN_SOURCE_DETAILS_EXTENSION))) {
  for (HeaderRequests requests; !prepared_.handle;) {
    const WholeSource whole = resolve_includes(call, requests);
    try {
      compile(call, whole, sanitize);
    } catch (const Error& error) {
      if (error.status() != Status::invalid) throw;
      if (note_request(error.what(), requests)) continue;
      const auto place = place_named_by(error.what());
      if (!place) throw;
      throw invalid("the kernel does not compile:\n{}", error.what()).at(*place);
    }
  }
  description_ = extension_.describe(context.handle(), prepared_.handle.get());
  if (sanitize && description_->checker == nullptr) {
    throw backend::Refusal(context.plugin().name() + " has no checker for --sanitize");
  }
  if (details_ == nullptr) return;
  usage_ = details_->usage(context.handle(), prepared_.handle.get());
  identity_ += usage_->compiler;
}

void CompiledKernel::compile(const ir::KernelCall& call, const WholeSource& whole, bool sanitize) {
  headers_ = whole.headers;
  identity_ = joined(
      {context_.device().name, context_.device().driver, call.entry, whole.options, whole.text});
  std::vector<std::string> values(call.defines.size());
  std::vector<flowrun_property> defines;
  for (const ir::KernelDefine& define : call.defines) {
    const std::string& value = values[defines.size()] = literal_of(define);
    defines.push_back({define.name.c_str(), value.c_str()});
    identity_ += fmt::format("\n{}={}", define.name, value);
  }
  const flowrun_source source{.size = sizeof source,
                              .line = static_cast<std::uint32_t>(std::max(call.origin.line, 1)),
                              .file = call.origin.file.c_str(),
                              .language = call.language.c_str(),
                              .text = whole.text.c_str(),
                              .entry = call.entry.c_str(),
                              .options = whole.options.c_str(),
                              .defines = defines.data(),
                              .define_count = static_cast<std::uint32_t>(defines.size()),
                              .sanitize = sanitize};
  prepared_ = offer(context_, "source", &source);
}

Limits CompiledKernel::limits() const {
  const flowrun_kernel& kernel = *description_;
  Limits limits{.group_use = kernel.group_use != nullptr ? kernel.group_use : "",
                .largest_group = at_least_one(kernel.largest_group),
                .good_group = at_least_one(kernel.good_group),
                .group_multiple = at_least_one(kernel.group_multiple),
                .enough_groups = at_least_one(kernel.enough_groups),
                .local_bytes = static_cast<std::int64_t>(kernel.local_bytes)};
  std::ranges::transform(kernel.largest_sizes, limits.largest_sizes.begin(), at_least_one);
  if (kernel.required_sizes[0] != 0) {
    limits.required_sizes.assign(std::begin(kernel.required_sizes),
                                 std::end(kernel.required_sizes));
  }
  return limits;
}

std::vector<std::string> CompiledKernel::warnings() const {
  std::vector<std::string> lines;
  std::istringstream text(prepared_.warnings);
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

void CompiledKernel::require_details(std::string_view what) const {
  if (details_ != nullptr) return;
  throw backend::Refusal(fmt::format("{} takes no {}", context_.plugin().name(), what));
}

std::span<const flowrun_field> CompiledKernel::layout_of(std::size_t parameter) const {
  require_details("structs by field name");
  const backend::Reply reply;
  const flowrun_layout* layout = nullptr;
  reply.require(details_->layout(context_.handle(), prepared_.handle.get(),
                                 static_cast<std::uint32_t>(parameter), &layout, reply.sink()));
  return {layout->fields, layout->field_count};
}

void CompiledKernel::accept(std::size_t parameter, const void* value) const {
  require_details("images");
  const backend::Reply reply;
  reply.require(details_->accept(context_.handle(), prepared_.handle.get(),
                                 static_cast<std::uint32_t>(parameter), value, reply.sink()));
}

void CompiledKernel::specialize(const flowrun_range& range) const {
  if (extension_.specialize == nullptr) return;
  const backend::Reply reply;
  reply.require(
      extension_.specialize(context_.handle(), prepared_.handle.get(), &range, reply.sink()));
}

void CompiledKernel::launch(const flowrun_range& range, std::span<const BoundArgument> given,
                            const flowrun_finding_list& findings, double* seconds) const {
  launch_source(context_, prepared_, range, given, {.seconds = seconds}, &findings);
}

backend::Prepared CompiledKernel::prepare_for_items(const flowrun_range& range,
                                                    std::span<const std::uint32_t> per_item) const {
  const flowrun_source_items detail{.size = sizeof detail,
                                    .kernel = prepared_.handle.get(),
                                    .range = &range,
                                    .per_item = per_item.data()};
  return offer(context_, "source_items", &detail);
}

void launch_source(backend::Context& context, const backend::Prepared& prepared,
                   const flowrun_range& range, std::span<const BoundArgument> given,
                   flowrun_launch launch, const flowrun_finding_list* findings) {
  PerParameter<flowrun_binding> bindings;
  PerParameter<flowrun_argument> arguments;
  for (const BoundArgument& one : given) {
    const bool is_array = one.array.buffer != nullptr;
    const std::int64_t bytes =
        is_array ? one.array.type.bytes() : std::ssize(one.value) + one.local_bytes;
    bindings.push_back(is_array ? one.array.binding() : flowrun_binding{});
    if (one.is_untyped) bindings.back().offset *= size_of(one.array.type.dtype);
    arguments.push_back(
        {one.value.empty() ? nullptr : one.value.data(), static_cast<std::uint64_t>(bytes)});
  }
  const flowrun_source_launch detail{
      .size = sizeof detail, .range = &range, .arguments = arguments.data(), .findings = findings};
  launch.bindings = bindings.data();
  launch.seconds = or_uncounted(launch.seconds);
  launch.detail = &detail;
  context.launch(prepared, launch);
}

}  // namespace flowrun::kernel
