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

/// Lets one lane at a time compute on a device. Each launch can fill the device alone, and its time
/// would mean nothing if it shared it.
class DeviceTurns {
 public:
  std::unique_lock<std::mutex> take(const backend::Context& context) {
    std::unique_lock lookup(mutex_);
    std::mutex& device = devices_[{&context.plugin(), context.device_index()}];
    lookup.unlock();
    return std::unique_lock(device);
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<const backend::Plugin*, std::size_t>, std::mutex> devices_;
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
