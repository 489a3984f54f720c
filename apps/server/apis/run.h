// Runs a request on the service, and sends its reply.
#pragma once

#include "apis/reply.h"
#include "apis/request.h"

namespace idaten::server {

// Cancels the request if the client goes away.
void run(Backend& backend, Exchange& exchange, const Request& request, ReplyWriter& writer);

}  // namespace idaten::server
