#include "report/trace.hpp"

#include <algorithm>
#include <map>

#include "report/json.hpp"

namespace flowrun::report {
namespace {

struct Track {
  int id = 0;
  double busy_until = 0;
};

}  // namespace

void write_trace(std::ostream& out, std::vector<Span> spans) {
  std::ranges::stable_sort(spans, {}, &Span::start);
  out << trace_opening
      << R"({"name":"process_name","ph":"M","pid":1,"tid":0,"args":{"name":"flowrun"}})";
  std::map<std::string, std::vector<Track>> tracks;
  int track_count = 0;
  for (const Span& span : spans) {
    std::vector<Track>& own = tracks[span.activity];
    auto track = std::ranges::find_if(own, [&](Track t) { return t.busy_until <= span.start; });
    if (track == own.end()) {
      track = own.insert(own.end(), {.id = ++track_count});
      const std::string suffix = own.size() > 1 ? fmt::format(" {}", own.size()) : "";
      out << ",\n"
          << fmt::format(
                 R"({{"name":"thread_name","ph":"M","pid":1,"tid":{},"args":{{"name":{}}}}})",
                 track->id, json_string(span.activity + suffix));
    }
    track->busy_until = span.start + span.duration;
    out << ",\n"
        << fmt::format(
               R"({{"name":{},"cat":{},"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
               json_string(span.name), json_string(span.activity), track->id, span.start * 1000,
               span.duration * 1000);
  }
  out << "]}\n";
}

}  // namespace flowrun::report
