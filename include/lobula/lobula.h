// All of Lobula's public interface.
#pragma once

#include "lobula/benchmark.h"
#include "lobula/build.h"
#include "lobula/description.h"
#include "lobula/draw.h"
#include "lobula/error.h"
#include "lobula/evaluate.h"
#include "lobula/machine.h"
#include "lobula/model.h"
#include "lobula/npy.h"
#include "lobula/options.h"
#include "lobula/picture.h"
#include "lobula/progress.h"
#include "lobula/results.h"
#include "lobula/tensor.h"
#include "lobula/verify.h"
