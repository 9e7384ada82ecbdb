#pragma once

#include "support/scratch.hpp"

#include <mailroom/error.hpp>
#include <mailroom/settings.hpp>

#include <catch2/catch.hpp>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <unistd.h>

/// An empty working directory and an empty environment, for as long as it lives.
class sandbox : public mailroom::test::scratch {
public:
  sandbox() {
    std::filesystem::current_path(path());
    for (auto** entry = environ; entry && *entry; ++entry)
      outer_variables_.emplace_back(*entry);
    ::clearenv();
  }

  ~sandbox() {
    ::clearenv();
    for (const auto& entry : outer_variables_) {
      const auto equals = entry.find('=');
      set_variable(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str());
    }
    std::error_code ignored;
    std::filesystem::current_path(outer_folder_, ignored);
  }

  static void set_variable(const char* name, const char* value) { ::setenv(name, value, 1); }

private:
  std::filesystem::path outer_folder_ = std::filesystem::current_path();
  std::vector<std::string> outer_variables_;
};

/// The text of the usage_error that `action` must throw.
template <class Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const mailroom::usage_error& failure) {
    return failure.what();
  }
  FAIL("nothing was refused");
  return "";
}

inline std::string refusal_of(const std::vector<mailroom::settings::assignment>& flags = {}) {
  return refusal([&] { mailroom::settings::load({.flags = flags}); });
}
