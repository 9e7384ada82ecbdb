#pragma once

// What is in scope for every example that is not a whole program.

#include "imagined.hpp"

#include <mailroom/console.hpp>
#include <mailroom/mailroom.hpp>

#include <chrono>
#include <iostream>

using namespace std::chrono_literals;
