// The execution provider of one session.
#pragma once

#include <map>
#include <string>

#include "common/options.h"
#include "onnxruntime/api.h"
#include "onnxruntime/host_graph.h"
#include "onnxruntime/host_threads.h"

namespace idaten::integrations::ort {

inline constexpr const char* provider_name = "IdatenExecutionProvider";

class Provider : public OrtEp {
 public:
  // Throws for a bad option.
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  void publish(const OrtGraph* graph, const std::string& text, bool is_sequel);

  Options options_;
  const OrtLogger* logger_;
  HostThreads threads_;
  NameSet doubtful_;  // A group that comes to be compiled no longer shows what is around it.
  std::map<std::string, std::string> reports_;  // By the graph's place in the model.
};

}  // namespace idaten::integrations::ort
