// Metal's objects for Python, and nothing else: what to run, and when to wait, is decided there.
// Python's threads have no autorelease pool, so each function that makes objects opens its own.

#import <Foundation/Foundation.h>
#import <Metal/Metal.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace py = pybind11;

namespace {

std::runtime_error failure(const std::string& what, NSError* error) {
  return std::runtime_error(error ? what + ": " + error.localizedDescription.UTF8String : what);
}

struct Buffer {
  id<MTLBuffer> buffer;
};

struct Pipeline {
  id<MTLComputePipelineState> state;
  NSUInteger threads;
};

class Commands {
 public:
  explicit Commands(id<MTLCommandBuffer> commands) : commands_(commands) {}

  bool has_ended() const { return commands_.status >= MTLCommandBufferStatusCompleted; }

  // Metal reports a fault, or a kill by the watchdog, only here.
  void wait() const {
    @autoreleasepool {
      [commands_ waitUntilCompleted];
      if (commands_.status != MTLCommandBufferStatusCompleted)
        throw failure("a kernel failed", commands_.error);
    }
  }

 private:
  id<MTLCommandBuffer> commands_;
};

MTLCompileOptions* safe_math() {
  MTLCompileOptions* options = [MTLCompileOptions new];
#if __MAC_OS_X_VERSION_MAX_ALLOWED >= 150000
  if (@available(macOS 15.0, *)) {
    options.mathMode = MTLMathModeSafe;
    return options;
  }
#endif
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  options.fastMathEnabled = NO;
#pragma clang diagnostic pop
  return options;
}

class Gpu {
 public:
  explicit Gpu(id<MTLDevice> device) : device_(device), queue_([device newCommandQueue]) {
    if (!queue_) throw failure("no command queue could be made", nil);
  }

  std::string name() const {
    @autoreleasepool {
      return device_.name.UTF8String;
    }
  }
  std::uint64_t memory() const { return device_.recommendedMaxWorkingSetSize; }
  std::uint64_t buffer_limit() const { return device_.maxBufferLength; }
  std::uint64_t shared_bytes() const { return device_.maxThreadgroupMemoryLength; }
  bool has_unified_memory() const { return device_.hasUnifiedMemory; }
  bool has_simdgroup_matrix() const { return [device_ supportsFamily:MTLGPUFamilyApple7]; }

  Buffer allocate(std::size_t bytes) const {
    @autoreleasepool {
      id<MTLBuffer> buffer = [device_ newBufferWithLength:bytes options:MTLResourceStorageModeShared];
      if (!buffer) throw std::bad_alloc();
      return {buffer};
    }
  }

  // Whole pages of the caller's memory, which must outlive the buffer.
  std::optional<Buffer> wrap(std::uintptr_t address, std::size_t bytes) const {
    @autoreleasepool {
      id<MTLBuffer> buffer = [device_ newBufferWithBytesNoCopy:reinterpret_cast<void*>(address)
                                                        length:bytes
                                                       options:MTLResourceStorageModeShared
                                                   deallocator:nil];
      if (!buffer) return std::nullopt;
      return Buffer{buffer};
    }
  }

  Pipeline compile(const std::string& source, NSUInteger threads) const {
    @autoreleasepool {
      NSError* error = nil;
      id<MTLLibrary> library = [device_ newLibraryWithSource:[NSString stringWithUTF8String:source.c_str()]
                                                     options:safe_math()
                                                       error:&error];
      id<MTLFunction> function = [library newFunctionWithName:@"entry"];
      if (!function) throw failure("a kernel did not compile", error);
      id<MTLComputePipelineState> state = [device_ newComputePipelineStateWithFunction:function error:&error];
      if (!state) throw failure("a kernel did not link", error);
      if (state.maxTotalThreadsPerThreadgroup < threads) throw failure("a threadgroup does not fit", nil);
      return {state, threads};
    }
  }

  // One command buffer with one dispatch. Metal orders it after earlier ones that touch the same buffers.
  Commands submit(const Pipeline& pipeline, std::uint32_t first_group, std::uint32_t groups,
                  const std::string& parameters, const std::vector<Buffer>& buffers) const {
    @autoreleasepool {
      id<MTLCommandBuffer> commands = [queue_ commandBuffer];
      id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
      if (!encoder) throw failure("no command buffer could be made", nil);
      [encoder setComputePipelineState:pipeline.state];
      [encoder setBytes:parameters.data() length:parameters.size() atIndex:0];
      [encoder setBytes:&first_group length:sizeof first_group atIndex:1];
      for (std::size_t i = 0; i < buffers.size(); ++i)
        [encoder setBuffer:buffers[i].buffer offset:0 atIndex:2 + i];
      [encoder dispatchThreadgroups:MTLSizeMake(groups, 1, 1)
              threadsPerThreadgroup:MTLSizeMake(pipeline.threads, 1, 1)];
      [encoder endEncoding];
      [commands commit];
      return Commands(commands);
    }
  }

 private:
  id<MTLDevice> device_;
  id<MTLCommandQueue> queue_;
};

std::vector<Gpu> gpus() {
  @autoreleasepool {
    std::vector<Gpu> found;
    // Unlike MTLCreateSystemDefaultDevice, this works in a program without a window.
    NSArray<id<MTLDevice>>* devices = MTLCopyAllDevices();
    for (NSUInteger i = 0; i < devices.count; ++i) found.emplace_back([devices objectAtIndex:i]);
    return found;
  }
}

}  // namespace

PYBIND11_MODULE(_metal, module) {
  const py::call_guard<py::gil_scoped_release> without_gil{};

  py::class_<Buffer>(module, "Buffer", py::buffer_protocol()).def_buffer([](Buffer& self) {
    return py::buffer_info(static_cast<std::uint8_t*>([self.buffer contents]),
                           static_cast<py::ssize_t>(self.buffer.length));
  });
  py::class_<Pipeline>(module, "Pipeline");
  py::class_<Commands>(module, "Commands")
      .def("has_ended", &Commands::has_ended)
      .def("wait", &Commands::wait, without_gil);
  py::class_<Gpu>(module, "Gpu")
      .def_property_readonly("name", &Gpu::name)
      .def_property_readonly("memory", &Gpu::memory)
      .def_property_readonly("buffer_limit", &Gpu::buffer_limit)
      .def_property_readonly("shared_bytes", &Gpu::shared_bytes)
      .def_property_readonly("has_unified_memory", &Gpu::has_unified_memory)
      .def_property_readonly("has_simdgroup_matrix", &Gpu::has_simdgroup_matrix)
      .def("allocate", &Gpu::allocate, without_gil)
      .def("wrap", &Gpu::wrap, without_gil)
      .def("compile", &Gpu::compile, without_gil)
      .def("submit", &Gpu::submit, without_gil);
  module.def("gpus", &gpus, without_gil);
}
