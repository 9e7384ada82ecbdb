#pragma once

#include <mailroom/options.hpp>
#include <mailroom/settings.hpp>
#include <mailroom/transport.hpp>

namespace mailroom::detail {

bool fits_in_name(char letter);

/// The limits on what users name and send. Each member throws usage_error.
class checks {
public:
  explicit checks(const settings& from);

  /// With placeholders filled in.
  std::string destination(std::string_view given) const;
  /// As above; empty gives the application's name.
  std::string group(std::string_view given) const;
  void message(std::string_view destination, std::string_view payload, const send_options& options,
               const transports::capabilities& supported) const;

  std::size_t payload_size() const { return payload_size_; }
  std::size_t json_depth() const { return json_depth_; }

private:
  std::string expanded(std::string_view given) const;
  void name(std::string_view kind, std::string_view text, std::size_t counted_size,
            std::string_view advice = {}) const;

  settings settings_;
  std::size_t name_size_;
  std::size_t payload_size_;
  std::size_t headers_size_;
  std::size_t json_depth_;
};

/// Neither negative, nor so long that adding it to a clock's reading overflows.
inline bool is_sound(duration time) {
  return time >= duration::zero() && time <= static_cast<duration>(unlimited);
}

} // namespace mailroom::detail
