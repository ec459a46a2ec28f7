#pragma once

#include "server/http.h"
#include "server/service.h"

namespace lathe::server::llama_server {

void answer_completion(const Service& service, Exchange& exchange);
void answer_infill(const Service& service, Exchange& exchange);

void answer_props(const Service& service, Exchange& exchange);
void answer_metrics(const Service& service, Exchange& exchange);

}  // namespace lathe::server::llama_server
