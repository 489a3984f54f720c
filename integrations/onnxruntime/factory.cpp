// The two functions that ONNX Runtime looks for in a plug-in, and the factory that they make.

#include <algorithm>
#include <span>

#include "onnxruntime/provider.h"

namespace idaten::integrations::ort {
namespace {

// One device stands for the whole machine, however many sockets the host lists.
OrtStatus* choose_device(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                         size_t count, OrtEpDevice** chosen, size_t room,
                         size_t* chosen_count) noexcept {
  return as_status([&] {
    const std::span all(devices, count);
    const auto cpu = std::ranges::find(all, OrtHardwareDeviceType_CPU, api->HardwareDevice_Type);
    *chosen_count = 0;
    if (cpu != all.end() && room != 0) {
      check(api->GetEpApi()->CreateEpDevice(factory, *cpu, nullptr, nullptr, chosen));
      *chosen_count = 1;
    }
  });
}

OrtEpFactory make_factory() {
  OrtEpFactory factory = {api_version};
  factory.GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept -> const char* { return "Idaten"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return IDATEN_VERSION; };
  factory.GetSupportedDevices = choose_device;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* session,
                        const OrtLogger* logger, OrtEp** provider) noexcept {
    return as_status([&] { *provider = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  // Tensors are in the host's ordinary memory.
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    *transfer = nullptr;
    return OrtStatusPtr{};
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the host chooses these names.
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t room, size_t* count) {
  const OrtApi* offered = base->GetApi(api_version);
  if (offered == nullptr) {
    const std::string message = formatted("Idaten needs ONNX Runtime 1.{} or newer, and this is {}",
                                          api_version, base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  api = offered;
  return as_status([&] {
    if (room == 0) {
      fail(ErrorCode::InvalidArgument, "the host has no room for a factory");
    }
    factories[0] = std::make_unique<OrtEpFactory>(make_factory()).release();
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace idaten::integrations::ort
