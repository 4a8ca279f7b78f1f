// A small header-only layer over the CUDA runtime: checked calls, mirrored buffers and kernel timing.
#pragma once

#include "tinycuda/buffer.hpp"
#include "tinycuda/error.hpp"
#include "tinycuda/event.hpp"
#include "tinycuda/profiler.hpp"
