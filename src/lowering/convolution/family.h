// The lowering of convolutions.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {}
