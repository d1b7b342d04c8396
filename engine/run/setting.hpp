// What all lanes of one run share.
#pragma once

#include <map>
#include <mutex>

#include "kernel/prepared_kernel.hpp"
#include "plan/plan.hpp"
#include "run/observer.hpp"

namespace flowrun::run {

struct Setting {
  const ir::Graph& graph;
  const plan::Plan& plan;
  Observer& observer;
  kernel::Options kernel_options;
};

/// Lets one lane at a time compute on a device, and one transfer. Each can fill the device or its
/// bus alone, and its time would mean nothing if it shared them.
class DeviceTurns {
 public:
  enum class Use : std::uint8_t { computing, transfer };

  std::unique_lock<std::mutex> take(const backend::Context& context, Use use = Use::computing) {
    std::unique_lock lookup(mutex_);
    std::mutex& device = devices_[{&context.plugin(), context.device_index(), use}];
    lookup.unlock();
    return std::unique_lock(device);
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<const backend::Plugin*, std::size_t, Use>, std::mutex> devices_;
};

/// Tells the observer that a stage is at work for as long as it lives.
class StageAtWork {
 public:
  StageAtWork(Observer& observer, const ir::Stage& stage) : observer_(observer), name_(stage.name) {
    observer.stage_begins(name_, stage.timeout);
  }
  ~StageAtWork() { observer_.stage_ends(name_); }
  StageAtWork(const StageAtWork&) = delete;
  StageAtWork& operator=(const StageAtWork&) = delete;

 private:
  Observer& observer_;
  std::string_view name_;
};

}  // namespace flowrun::run
