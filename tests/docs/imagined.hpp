#pragma once

// The made-up types and functions that the examples in README.md and docs/ use. Those examples are
// compiled and never linked, so a declaration is enough.

#include <mailroom/mailroom.hpp>
