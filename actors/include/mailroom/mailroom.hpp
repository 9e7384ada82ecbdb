#pragma once

// All that a program needs to send and listen. <mailroom/caf.hpp> adds supervised actors.

#include <mailroom/app.hpp>
#include <mailroom/batch.hpp>
#include <mailroom/codec.hpp>
#include <mailroom/delivery.hpp>
#include <mailroom/error.hpp>
#include <mailroom/fleet.hpp>
#include <mailroom/message.hpp>
#include <mailroom/settings.hpp>
#include <mailroom/trace.hpp>
#include <mailroom/transaction.hpp>
