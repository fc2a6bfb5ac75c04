// What the server shares with the other long-running programs, under its short names.
#pragma once

#include "service/access.h"
#include "service/budget.h"
#include "service/failure.h"
#include "service/log.h"
#include "service/text.h"
#include "service/workers.h"

namespace lobula::serve {

using namespace service;

}  // namespace lobula::serve
